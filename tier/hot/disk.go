// Package hot keeps the recent records of each partition on the local disk, in Kafka's segment formats.
package hot

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
)

const (
	logSuffix       = ".log"
	indexSuffix     = ".index"
	timeIndexSuffix = ".timeindex"
	stateSuffix     = ".state"
	checkpointName  = "checkpoint"
	identityName    = "partition.metadata"
	prefixName      = "prefix"
	trashName       = ".trash"
	damagedName     = ".damaged"
	identityHeader  = "version: 0\ntopic_id: "
)

var (
	// ErrClosed is returned by a log that was closed or removed.
	ErrClosed = errors.New("the log is closed")
	// ErrNotLocal is returned for an offset below what the disk holds.
	ErrNotLocal = errors.New("the offset is no longer on the local disk")
	// ErrDamaged is wrapped by every error about bytes that are not what was written.
	ErrDamaged = errors.New("damaged data on the local disk")
)

// ID names a partition.
type ID struct {
	TopicID [16]byte
	Topic   string
	Index   int32
}

// String is the partition's usual name, which is also its folder's.
func (id ID) String() string { return id.Topic + "-" + strconv.Itoa(int(id.Index)) }

// Disk is the folder that holds an agent's logs.
type Disk struct {
	dir       string
	fs        FS
	pool      *pool
	logger    *slog.Logger
	usedBytes atomic.Int64
	trash     trash
}

// OpenDisk prepares dir. Its logs will keep at most maxOpenFiles unused files open between them.
func OpenDisk(dir string, fs FS, maxOpenFiles int, logger *slog.Logger) (*Disk, error) {
	trashDir := filepath.Join(dir, trashName)
	if err := errors.Join(fs.Remove(trashDir), fs.Mkdir(trashDir), fs.SyncDir(filepath.Dir(dir))); err != nil {
		return nil, fmt.Errorf("preparing the log folder: %w", err)
	}
	return &Disk{
		dir: dir, fs: fs, logger: logger, trash: trash{filled: make(chan struct{}, 1)},
		pool: &pool{fs: fs, maxOpen: maxOpenFiles, open: map[*handle]struct{}{}},
	}, nil
}

// UsedBytes is the size of all open logs.
func (d *Disk) UsedBytes() int64 { return d.usedBytes.Load() }

// OpenFiles counts the segment files that are open.
func (d *Disk) OpenFiles() int { return d.pool.count() }

// CloseIdleFiles closes the files that nobody has used since the last call.
func (d *Disk) CloseIdleFiles() { d.pool.closeIdle() }

// List returns the partitions that have a folder.
func (d *Disk) List() ([]ID, error) {
	entries, err := os.ReadDir(d.dir)
	var ids []ID
	for _, entry := range entries {
		dash := strings.LastIndexByte(entry.Name(), '-')
		index, notNumber := strconv.ParseInt(entry.Name()[dash+1:], 10, 32)
		if dash <= 0 || notNumber != nil {
			continue
		}
		if topicID, ok := readTopicID(filepath.Join(d.dir, entry.Name())); ok {
			ids = append(ids, ID{TopicID: topicID, Topic: entry.Name()[:dash], Index: int32(index)})
		}
	}
	return ids, err
}

// Remove deletes the folder of a log that is not open, unless it belongs to another topic of the same name.
func (d *Disk) Remove(id ID) error {
	dir, err := d.folder(id)
	if err != nil {
		return err
	}
	if topicID, ok := readTopicID(dir); ok && topicID != id.TopicID {
		return nil
	}
	return d.discard(dir)
}

func (d *Disk) folder(id ID) (string, error) {
	if id.Topic == "" || id.Index < 0 || strings.ContainsAny(id.Topic, "/\x00") {
		return "", fmt.Errorf("%q cannot name a partition's folder", id.String())
	}
	return filepath.Join(d.dir, id.String()), nil
}

// asideFolder makes a new folder for files that recovery cannot use but a person might.
func (d *Disk) asideFolder(id ID) (string, error) {
	aside := filepath.Join(d.dir, damagedName, id.String(), rand.Text())
	return aside, d.fs.Mkdir(aside)
}

func encodeIdentity(topicID [16]byte) []byte {
	return []byte(identityHeader + base64.RawURLEncoding.EncodeToString(topicID[:]))
}

// readTopicID prefers the checkpoint, which has a checksum, to Kafka's text file.
func readTopicID(dir string) (topicID [16]byte, ok bool) {
	if saved, err := readCheckpoint(dir); err == nil {
		return saved.TopicID, true
	}
	text, err := os.ReadFile(filepath.Join(dir, identityName))
	if err != nil {
		return topicID, false
	}
	raw, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(string(text), identityHeader))
	return topicID, err == nil && copy(topicID[:], raw) == len(topicID)
}

func offsetPath(dir string, offset int64, suffix string) string {
	return filepath.Join(dir, fmt.Sprintf("%020d%s", offset, suffix))
}
