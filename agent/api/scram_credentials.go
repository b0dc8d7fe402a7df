package api

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/auth"
	"firn/metadata"
	"firn/metadata/controller"
	"firn/wire/kafkaerr"
)

func (c *call) describeUserSCRAMCredentials(req *kmsg.DescribeUserSCRAMCredentialsRequest) kmsg.Response {
	resp := kmsg.NewPtrDescribeUserSCRAMCredentialsResponse()
	if !c.allowCluster(kmsg.ACLOperationDescribe) {
		resp.ErrorCode, resp.ErrorMessage = codeAndMessage(kerr.ClusterAuthorizationFailed)
		for range req.Users {
			resp.Results = append(resp.Results, kmsg.DescribeUserSCRAMCredentialsResponseResult{ErrorCode: resp.ErrorCode, ErrorMessage: resp.ErrorMessage})
		}
		return resp
	}
	if len(req.Users) == 0 {
		for user := range c.image.Users() {
			c.list(1)
			resp.Results = append(resp.Results, describeUser(user))
		}
	}
	asked, repeated := distinctBy(req.Users, func(u kmsg.DescribeUserSCRAMCredentialsRequestUser) string { return u.Name })
	for _, a := range asked {
		out := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: a.Name}
		switch user := c.image.User(a.Name); {
		case repeated[a.Name]:
			out.ErrorCode, out.ErrorMessage = kerr.DuplicateResource.Code, new("The user is named more than once.")
		case user == nil:
			out.ErrorCode, out.ErrorMessage = kerr.ResourceNotFound.Code, new("The user has no stored credential.")
		default:
			out = describeUser(user)
		}
		resp.Results = append(resp.Results, out)
	}
	return resp
}

func describeUser(user *metadata.User) kmsg.DescribeUserSCRAMCredentialsResponseResult {
	out := kmsg.DescribeUserSCRAMCredentialsResponseResult{User: user.Name}
	for _, mechanism := range slices.Sorted(maps.Keys(user.Credentials)) {
		out.CredentialInfos = append(out.CredentialInfos, kmsg.DescribeUserSCRAMCredentialsResponseResultCredentialInfo{
			Mechanism: mechanism, Iterations: user.Credentials[mechanism].Iterations,
		})
	}
	return out
}

func (c *call) alterUserSCRAMCredentials(req *kmsg.AlterUserSCRAMCredentialsRequest) kmsg.Response {
	var changes []controller.UserChange
	for _, d := range req.Deletions {
		changes = append(changes, controller.UserChange{Name: d.Name, Mechanism: d.Mechanism})
	}
	for _, u := range req.Upsertions {
		changes = append(changes, controller.UserChange{
			Name: u.Name, Mechanism: u.Mechanism, Credential: auth.CredentialOf(u.Mechanism, u.Salt, u.SaltedPassword, u.Iterations),
		})
	}
	changes, repeated := distinctBy(changes, func(change controller.UserChange) string { return change.Name })
	allowed := c.allowCluster(kmsg.ACLOperationAlter)
	var p proposal[controller.UserChange]
	for _, change := range changes {
		var refusal error
		switch {
		case !allowed:
			refusal = kerr.ClusterAuthorizationFailed
		case repeated[change.Name]:
			refusal = kafkaerr.New(kerr.DuplicateResource, "A user's credentials cannot be altered twice in one request.")
		case change.Credential != nil && c.Policy.FixesPasswordOf(change.Name):
			refusal = kafkaerr.New(kerr.UnacceptableCredential, "To change this user's password, restart the agents with another FIRN_ADMIN_PASSWORD.")
		}
		p.add(change, refusal)
	}
	p.submit(c, defaultTimeoutMs, controller.AlterUsers{Changes: p.accepted})

	resp := kmsg.NewPtrAlterUserSCRAMCredentialsResponse()
	for i, change := range changes {
		out := kmsg.AlterUserSCRAMCredentialsResponseResult{User: change.Name}
		out.ErrorCode, out.ErrorMessage = codeAndMessage(p.errs[i])
		resp.Results = append(resp.Results, out)
	}
	return resp
}
