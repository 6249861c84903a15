package kafka

import (
	"fmt"
	"strings"
	"testing"
)

func TestPropertiesAsPeopleWriteThem(t *testing.T) {
	const file = "# ours\n! also a comment\n\nsecurity.protocol = SASL_SSL\nsasl.mechanisms=PLAIN\n\tsasl.username=rekap  \nsasl.password=a=b#c\\\nacks=all\nisolation.level=read_committed"
	const want = `map[sasl.mechanism:PLAIN sasl.password:a=b#c\ sasl.username:rekap security.protocol:SASL_SSL]`
	for _, end := range []string{"\n", "\r\n", "\r"} {
		p, err := ParseProperties(strings.ReplaceAll(file, "\n", end))
		if got := fmt.Sprint(p.values); err != nil || got != want {
			t.Errorf("with %q: got %s, %v", end, got, err)
		}
	}
}

func TestRefusedProperties(t *testing.T) {
	for file, want := range map[string]string{
		"acks=1":                                    "line 1: acks is not about the connection",
		"\nrequest.required.acks=1":                 "line 2: request.required.acks is not about the connection",
		"topic.partitioner=random":                  "not about the connection",
		"enable.idempotence=false":                  "not about the connection",
		"isolation.level=read_uncommitted":          "not about the connection",
		"transactional.id=canary":                   "not about the connection",
		"plugin.library.paths=canary":               "not about the connection",
		`security.protocol="SSL"`:                   "quotes count",
		"debug=all":                                 "not about the connection",
		"bootstrap.servers=a\ngroup.id=b":           "give --kafka\nline 2: group.id",
		"ssl.truststore.password=canary":            "ssl.ca.location",
		"ssl.keystore.location=canary.JKS":          "PKCS12",
		"sasl.password canary=":                     "write KEY=VALUE",
		"canary==":                                  "write KEY=VALUE",
		"sasl.password=canary":                      "no effect without security.protocol",
		"ssl.key.password=canary":                   "no effect without security.protocol",
		"security.protocol=SASL_SSL":                "add sasl.mechanism",
		"sasl.mechanism=a\nsasl.mechanisms=b":       "set twice",
		"sasl.jaas.config=M \\\n canary.x=\"y\";\n": "write sasl.username and sasl.password",

		"security.protocol=sasl_ssl\nsasl.mechanism=OAUTHBEARER": "sasl.oauthbearer.method=oidc",
	} {
		if _, err := ParseProperties(file); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "canary") {
			t.Errorf("%q: got %v, want %s", file, err, want)
		}
	}
}
