package clients_test

import (
	"fmt"
	"testing"

	"firn/test/harness"
)

func TestJavaClients(t *testing.T) {
	c := harness.StartCluster(t, 1, append(harness.QuickGroups, "num.partitions=4")...)
	const common = 8
	for _, client := range []struct {
		tool, protocol string
		assignors      []string
		more           int
	}{
		{"kafka", "classic", []string{"Range", "RoundRobin", "Sticky", "CooperativeSticky"}, 0},
		{"kafka", "consumer", []string{"uniform", "range"}, 2},
		{"kafka-3", "classic", []string{"Range", "RoundRobin", "Sticky", "CooperativeSticky"}, 0},
		{"kafka-old", "classic", []string{"Range", "RoundRobin", "Sticky"}, 0},
	} {
		name := fmt.Sprintf("%s-%s", client.tool, client.protocol)
		t.Run(name, func(t *testing.T) {
			args := append([]string{"testdata/Clients.java", c.Bootstrap(), name, client.protocol}, client.assignors...)
			passes(t, harness.Java(t, client.tool, args...), common+len(client.assignors)+client.more)
		})
	}
}
