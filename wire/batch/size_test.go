package batch

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
)

func TestNoSettingAdmitsABatchThatFollowersWouldRefuse(t *testing.T) {
	policy, oversized := Policy{MaxBytes: math.MaxInt32}, make(Batch, maxBatchBytes+1)
	require.NoError(t, policy.checkSize(oversized[1:]))
	require.ErrorIs(t, policy.checkSize(oversized), kerr.MessageTooLarge)
}
