package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

type s3Driver struct {
	location
	client      *s3.Client
	credentials aws.CredentialsProvider
	// region is the bucket's own, once an answer has named it.
	region atomic.Pointer[string]
}

func openS3(ctx context.Context, u *url.URL) (*s3Driver, error) {
	if u.Host == "" || u.Port() != "" || u.RawQuery != "" || u.Fragment != "" {
		return nil, errors.New("an S3 URL is s3://bucket/prefix; set the endpoint with AWS_ENDPOINT_URL and the region with AWS_REGION")
	}
	at, err := parseLocation(u.Host + u.Path)
	if err != nil {
		return nil, err
	}
	cfg, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(awshttp.NewBuildableClient().WithTransportOptions(tune)))
	if err != nil {
		return nil, fmt.Errorf("cannot read the AWS configuration: %w", err)
	}
	return &s3Driver{location: at, credentials: cfg.Credentials, client: s3.NewFromConfig(cfg, func(o *s3.Options) {
		o.Region = cmp.Or(o.Region, "us-east-1")
		o.UsePathStyle = o.BaseEndpoint != nil
		o.HTTPClient = impatient(o.HTTPClient.Do)
		o.Credentials = aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
			found, err := cfg.Credentials.Retrieve(ctx)
			if err != nil {
				err = fmt.Errorf("%w: %w", errNoCredentials, err)
			}
			return found, err
		})
		o.Retryer = aws.NopRetryer{}
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		o.ContinueHeaderThresholdBytes = -1
	})}, nil
}

func (d *s3Driver) inRegion(o *s3.Options) {
	if region := d.region.Load(); region != nil {
		o.Region = *region
	}
}

func (d *s3Driver) classify(err error) error {
	var response *smithyhttp.ResponseError
	var answer smithy.APIError
	var signing *v4.SigningError
	switch {
	case errors.As(err, &signing):
		return fmt.Errorf("%w: %w", ErrForbidden, signing)
	case errors.Is(err, errNoCredentials), !errors.As(err, &response) || !errors.As(err, &answer):
		return err
	}
	if cache, ok := d.credentials.(*aws.CredentialsCache); ok && expiredToken(answer.ErrorCode()) {
		cache.Invalidate() // it goes by this machine's clock
	}
	current := d.client.Options()
	d.inRegion(&current)
	// Another request may have learnt the region since this one was signed.
	misdirected := response.HTTPStatusCode() == http.StatusMovedPermanently || answer.ErrorCode() == "AuthorizationHeaderMalformed"
	if region := response.Response.Header.Get("X-Amz-Bucket-Region"); region != "" && (misdirected || region != current.Region) {
		d.region.Store(&region)
		return fmt.Errorf("the bucket is in region %s", region)
	}
	return answerError(response.HTTPStatusCode(), answer.ErrorCode(), answer.ErrorMessage())
}

func (d *s3Driver) get(ctx context.Context, key string) ([]byte, Version, error) {
	out, err := d.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &d.name, Key: new(d.prefix + key)}, d.inRegion)
	if err != nil {
		return nil, Absent, d.classify(err)
	}
	defer out.Body.Close()
	data, err := io.ReadAll(out.Body)
	return data, etagVersion(aws.ToString(out.ETag)), err
}

func (d *s3Driver) readAt(ctx context.Context, key string, p []byte, offset int64) (int, error) {
	out, err := d.client.GetObject(ctx, &s3.GetObjectInput{
		Bucket: &d.name, Key: new(d.prefix + key), Range: new(rangeHeader(offset, len(p))),
	}, d.inRegion)
	if err != nil {
		return 0, d.classify(err)
	}
	defer out.Body.Close()
	return readRange(p, offset, aws.ToString(out.ContentRange), out.Body)
}

// send uploads without hashing: the signature covers the CRC, and the store checks the body against that.
func (d *s3Driver) send(ctx context.Context, key string, body Body, in *s3.PutObjectInput) (Version, error) {
	in.Bucket, in.Key, in.Body = &d.name, new(d.prefix+key), body.Reader()
	in.ContentLength, in.ChecksumCRC32C = new(body.SizeBytes()), new(body.checksumHeader())
	out, err := d.client.PutObject(ctx, in, d.inRegion, s3.WithAPIOptions(v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware))
	if err != nil {
		return Absent, d.classify(err)
	}
	return etagVersion(aws.ToString(out.ETag)), nil
}

func (d *s3Driver) put(ctx context.Context, key string, body Body) error {
	_, err := d.send(ctx, key, body, &s3.PutObjectInput{})
	return err
}

func (d *s3Driver) putIf(ctx context.Context, key string, data []byte, match Version) (Version, error) {
	in := &s3.PutObjectInput{IfNoneMatch: new("*")}
	if match != Absent {
		in = &s3.PutObjectInput{IfMatch: new(`"` + string(match) + `"`)}
	}
	version, err := d.send(ctx, key, Bytes(data), in)
	return version, conflictIfGone(err)
}

func (d *s3Driver) list(ctx context.Context, prefix, token string) ([]Object, string, error) {
	in := &s3.ListObjectsV2Input{Bucket: &d.name, Prefix: new(d.prefix + prefix)}
	if token != "" {
		in.ContinuationToken = &token
	}
	out, err := d.client.ListObjectsV2(ctx, in, d.inRegion)
	if err != nil {
		return nil, "", d.classify(err)
	}
	objects := make([]Object, len(out.Contents))
	for i, o := range out.Contents {
		objects[i] = Object{strings.TrimPrefix(aws.ToString(o.Key), d.prefix), aws.ToInt64(o.Size), aws.ToTime(o.LastModified)}
	}
	return objects, aws.ToString(out.NextContinuationToken), nil
}

func (d *s3Driver) remove(ctx context.Context, keys []string) ([]string, error) {
	request := &types.Delete{Quiet: new(true)}
	for _, key := range keys {
		request.Objects = append(request.Objects, types.ObjectIdentifier{Key: new(d.prefix + key)})
	}
	out, err := d.client.DeleteObjects(ctx, &s3.DeleteObjectsInput{Bucket: &d.name, Delete: request}, d.inRegion, s3.WithAPIOptions(useContentMD5))
	if err != nil {
		return keys, d.classify(err)
	}
	var left []string
	for _, failed := range out.Errors {
		if code := aws.ToString(failed.Code); code != "NoSuchKey" {
			left = append(left, strings.TrimPrefix(aws.ToString(failed.Key), d.prefix))
			err = keyError(code, aws.ToString(failed.Message))
		}
	}
	return left, err
}

// useContentMD5 replaces the SDK's CRC32 of a bulk delete, which older stores refuse, by the MD5 that all accept.
func useContentMD5(stack *middleware.Stack) error {
	if _, err := stack.Finalize.Remove("AWSChecksum:ComputeInputPayloadChecksum"); err != nil {
		return err
	}
	return smithyhttp.AddContentChecksumMiddleware(stack)
}
