package group

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestNoRequestMakesAGroupPastTheLimitAndKnownOnesGoOn(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.change(func(c *fakeCluster) { c.config.MaxGroups = 2 })
		commit := func(group string) error {
			return w.CommitOffsets(w.ctx, Commit{Group: group, Generation: -1, Offsets: []Offset{w.offset("a", 0, 1)}})[0]
		}
		require.NoError(t, commit("first"))
		require.NoError(t, commit("second"))
		require.ErrorIs(t, commit(testGroup), kerr.PolicyViolation)
		w.requireCode(kerr.PolicyViolation, w.classicClient("").joinOnce().ErrorCode)
		require.ErrorContains(t, w.consumerClient("m", "a").heartbeat(), "firn.max.groups")

		w.change(func(c *fakeCluster) { c.config.MaxGroups = 1 })
		w.failOver()
		require.NoError(t, commit("first"))
		require.NoError(t, commit("second"))
		w.pass(retention + 2*time.Hour)
		require.NoError(t, commit(testGroup))
	})
}

func TestJoinsWorkAtTheirLimits(t *testing.T) {
	name := func(over int) string { return strings.Repeat("x", 32_767+over) }
	for what, edit := range map[string]func(r *kmsg.JoinGroupRequest, over int){
		"group id":      func(r *kmsg.JoinGroupRequest, over int) { r.Group = name(over) },
		"instance id":   func(r *kmsg.JoinGroupRequest, over int) { r.InstanceID = new(name(over)) },
		"protocol name": func(r *kmsg.JoinGroupRequest, over int) { r.Protocols[0].Name = name(over) },
		"protocols":     func(r *kmsg.JoinGroupRequest, over int) { r.Protocols = slices.Repeat(r.Protocols, 100+over) },
	} {
		inWorld(t, func(t *testing.T, w *world) {
			join := func(over int) int16 {
				request := w.classicClient("static").joinRequest()
				edit(request, over)
				return w.JoinGroup(w.ctx, Client{}, request).ErrorCode
			}
			require.NotZero(t, join(1), what)
			require.Zero(t, join(0), what)
		})
	}
}

func TestTheMembersOfAGroupShareItsRoomForProtocols(t *testing.T) {
	for _, mixed := range []bool{false, true} {
		inWorld(t, func(t *testing.T, w *world) {
			if mixed {
				require.NoError(t, w.consumerClient("m", "a").heartbeat())
			}
			join := func(instance string, padBytes int) int16 {
				request := w.classicClient(instance).joinRequest()
				request.Protocols = append(request.Protocols, kmsg.JoinGroupRequestProtocol{Name: "padding"})
				padBytes -= protocols(request.Protocols).sizeBytes()
				request.Protocols[len(request.Protocols)-1].Metadata = make([]byte, max(0, padBytes))
				return w.JoinGroup(w.ctx, Client{}, request).ErrorCode
			}
			w.requireCode(kerr.GroupMaxSizeReached, join("large", maxOfferedBytes+1))
			require.Zero(t, join("large", maxOfferedBytes))
			w.requireCode(kerr.GroupMaxSizeReached, join("small", 0))
			require.Zero(t, join("large", 0), "its earlier offer makes way")
		})
	}
}

func TestHeartbeatsAndCommitsWorkAtTheirLimits(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.change(func(c *fakeCluster) { c.config.MaxOffsetMetadataBytes, c.config.MaxConsumerMembers = math.MaxInt32, 1 })
		longest := strings.Repeat("x", 32_767)
		o := w.offset("a", 0, 1)
		o.Metadata = longest + "x"
		require.ErrorIs(t, w.commit("", -1, o), kerr.OffsetMetadataTooLarge)
		o.Metadata = longest
		require.NoError(t, w.commit("", -1, o))

		require.ErrorIs(t, w.consumerClient(longest+"x", "a").heartbeat(), kerr.InvalidRequest)
		member := w.consumerClient(longest, "a")
		member.regex = longest + "x"
		require.ErrorIs(t, member.heartbeat(), kerr.InvalidRequest)
		member.regex = longest
		require.NoError(t, member.heartbeat())
		require.ErrorIs(t, w.consumerClient("second", "a").heartbeat(), kerr.GroupMaxSizeReached)

		w.failOver()
		require.NoError(t, member.heartbeat())
		require.Equal(t, Fetched{Offset: o}, w.fetch("a", 0, true))
	})
}
