package api_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/auth"
	"firn/metadata/controller"
)

func TestTopicsThatAStoppingFleetCannotMakeAreRefusedWithRetriableCodes(t *testing.T) {
	f := startFront(t, auth.Plaintext)
	f.decide(controller.Drain{Agent: 1, AgentEpoch: f.Image().Agent(1).Epoch})
	conn := f.connect()
	require.Equal(t, kerr.LeaderNotAvailable.Code, askOn[*kmsg.MetadataResponse](conn, metadataFor(12, true, "new")).Topics[0].ErrorCode)
	found := askOn[*kmsg.FindCoordinatorResponse](conn, &kmsg.FindCoordinatorRequest{CoordinatorKey: "group"})
	require.Equal(t, kerr.CoordinatorNotAvailable.Code, found.ErrorCode)
}
