package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/metadata/controller"
)

func (c *call) createPartitions(req *kmsg.CreatePartitionsRequest) kmsg.Response {
	asked, repeated := distinctBy(req.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic })
	var p proposal[controller.NewPartitions]
	for _, t := range asked {
		growth := controller.NewPartitions{Name: t.Topic, Count: t.Count}
		if t.Assignment != nil {
			growth.Assignments = [][]int32{}
		}
		for _, a := range t.Assignment {
			growth.Assignments = append(growth.Assignments, a.Replicas)
		}
		if repeated[t.Topic] {
			p.add(growth, errDuplicateTopic)
		} else {
			p.add(growth, refuseUnless(c.allowTopic(kmsg.ACLOperationAlter, t.Topic), kerr.TopicAuthorizationFailed))
		}
	}
	p.submit(c, req.TimeoutMillis, controller.CreatePartitions{Topics: p.accepted, ValidateOnly: req.ValidateOnly})

	resp := kmsg.NewPtrCreatePartitionsResponse()
	for i, t := range asked {
		out := kmsg.CreatePartitionsResponseTopic{Topic: t.Topic}
		out.ErrorCode, out.ErrorMessage = codeAndMessage(p.errs[i])
		resp.Topics = append(resp.Topics, out)
	}
	return resp
}
