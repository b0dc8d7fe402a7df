package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/auth"
)

const userPrefix = "User:"

func newACLCommand() *cobra.Command {
	cmd := parentCommand("acl", "Manage what each user may do", newACLAddCommand(), newACLListCommand(), newACLDeleteCommand())
	cmd.Aliases = []string{"acls"}
	return cmd
}

// userOf takes a name with or without Kafka's "User:".
func userOf(text string) string {
	if kind, name, found := strings.Cut(text, ":"); found && strings.EqualFold(kind+":", userPrefix) {
		return clean(name)
	}
	return text
}

// rule is one ACL.
type rule struct {
	Principal  string                      `json:"principal"`
	Permission kmsg.ACLPermissionType      `json:"permission"`
	Operation  kmsg.ACLOperation           `json:"operation"`
	Type       kmsg.ACLResourceType        `json:"resourceType"`
	Name       string                      `json:"resourceName"`
	Pattern    kmsg.ACLResourcePatternType `json:"pattern"`
	Host       string                      `json:"host"`
}

// ruleFlags describe the same rules to add and to delete.
type ruleFlags struct {
	topics, groups, transactions, operations []string
	cluster, prefix, deny                    bool
	host                                     string
}

func (f *ruleFlags) register(flags *pflag.FlagSet) {
	flags.StringSliceVarP(&f.operations, "operation", "o", nil, "`OPERATION`: "+operationsHelp+" (repeatable)")
	flags.StringSliceVarP(&f.topics, "topic", "t", nil, "on the topic `NAME`, or '*' for all (repeatable)")
	flags.StringArrayVarP(&f.groups, "group", "g", nil, "on the group `NAME` (repeatable)")
	flags.StringArrayVar(&f.transactions, "transactional-id", nil, "on the transactional id `NAME` (repeatable)")
	flags.BoolVar(&f.cluster, "cluster", false, "on the cluster")
	flags.BoolVar(&f.prefix, "prefix", false, "on every name that starts with the one given")
	flags.BoolVar(&f.deny, "deny", false, "deny rather than allow; a denial wins")
	flags.StringVar(&f.host, "host", "*", "only from the `IP` address")
}

const operationsHelp = "read, write, create, delete, alter, describe, describe-configs, alter-configs or all"

func (f *ruleFlags) rules(user string) (rules []rule, err error) {
	shared := rule{Principal: userPrefix + userOf(user), Host: clean(f.host), Permission: kmsg.ACLPermissionTypeAllow}
	if f.deny {
		shared.Permission = kmsg.ACLPermissionTypeDeny
	}
	resources, err := f.resources(shared)
	if err != nil {
		return nil, err
	}
	for _, text := range cleanAll(f.operations) {
		operation, err := kmsg.ParseACLOperation(text)
		if err != nil || operation < kmsg.ACLOperationAll {
			return nil, fmt.Errorf("--operation %q: use %s", text, operationsHelp)
		}
		for _, r := range resources {
			r.Operation = operation
			rules = append(rules, r)
		}
	}
	if len(rules) == 0 {
		return nil, errors.New("name an --operation and what it is on, as in: --operation read --topic orders --group billing")
	}
	return rules, nil
}

func (f *ruleFlags) resources(shared rule) (resources []rule, err error) {
	shared.Pattern = kmsg.ACLResourcePatternTypeLiteral
	if f.cluster {
		shared.Type, shared.Name = kmsg.ACLResourceTypeCluster, auth.ClusterName
		resources = append(resources, shared)
	}
	if f.prefix {
		shared.Pattern = kmsg.ACLResourcePatternTypePrefixed
	}
	for kind, names := range map[kmsg.ACLResourceType][]string{
		kmsg.ACLResourceTypeTopic: f.topics, kmsg.ACLResourceTypeGroup: f.groups, kmsg.ACLResourceTypeTransactionalId: f.transactions,
	} {
		for _, name := range cleanAll(names) {
			// Kafka would store such a rule, and it would never match: a denial would deny nothing.
			if strings.HasSuffix(name, "*") && (name != "*" || f.prefix) {
				return nil, fmt.Errorf("%q is not a pattern: give '*' alone for every name, or the start of a name with --prefix", name)
			}
			shared.Type, shared.Name = kind, name
			resources = append(resources, shared)
		}
	}
	return resources, nil
}

func (p printer) showRules(rules []rule) error {
	slices.SortFunc(rules, func(a, b rule) int {
		return cmp.Or(cmp.Compare(a.Principal, b.Principal), cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name),
			cmp.Compare(a.Pattern, b.Pattern), cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.Permission, b.Permission), cmp.Compare(a.Host, b.Host))
	})
	word := func(s fmt.Stringer) string { return strings.ToLower(strings.ReplaceAll(s.String(), "_", "-")) }
	return p.show(append([]rule{}, rules...), func(page *page) {
		page.row("USER", "PERMISSION", "OPERATION", "ON", "NAME", "MATCH", "HOST")
		for _, r := range rules {
			page.row(userOf(r.Principal), word(r.Permission), word(r.Operation), word(r.Type), r.Name, word(r.Pattern), r.Host)
		}
	})
}
