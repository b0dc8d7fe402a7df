package status

import "context"

// Ask calls a method on every agent that is live now, and returns the answers by agent id with one of the failures.
func Ask[Resp any](ctx context.Context, s *Service, method string, request any) (answers map[int32]*Resp, failure error) {
	return callLive[Resp](ctx, s.Peers, s.Member.Image(), method, request)
}
