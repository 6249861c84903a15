package kafka

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	ck "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// Properties are a user's librdkafka settings for reaching the brokers. Every client gets them.
type Properties struct{ values ck.ConfigMap }

var (
	// Only these are taken. A list of forbidden keys would miss librdkafka's aliases, and its next release.
	connectionKey = regexp.MustCompile(`^(security\.protocol|client\.(id|rack|dns\.lookup)|connections\.max\.idle\.ms|` +
		`(ssl|sasl|https|enable\.ssl|enable\.sasl|socket|reconnect|broker\.address|metadata\.(max|recovery)|topic\.metadata)\..+)$`)
	// Anything else before an equals sign may be a piece of a secret, and is not quoted.
	quotableKey = regexp.MustCompile(`^(acks|retries|partitioner|debug|[a-z]+(\.[a-z0-9]+)+)$`)
)

// keyAdvice is by the start of a key. The first match counts.
var keyAdvice = [][2]string{
	{"sasl.jaas.", "is for Java clients; write sasl.username and sasl.password"},
	{"sasl.login.", "is for Java clients; for OAuth write sasl.oauthbearer.method=oidc, with sasl.oauthbearer.client.id and .client.secret"},
	{"sasl.client.callback.", "is for Java clients; use the sasl.mechanism PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER"},
	{"ssl.truststore.", "is for Java clients; export the authority with `keytool -exportcert -rfc`, and name that file in ssl.ca.location"},
	{"ssl.keystore.type", "is for Java clients; remove it, as ssl.keystore.location is always PKCS#12"},
	{"ssl.keystore.key", "is for Java clients; name a PEM file in ssl.key.location"},
	{"ssl.keystore.certificate.", "is for Java clients; name a PEM file in ssl.certificate.location"},
	{"ssl.protocol", "is for Java clients; remove it, as the version is negotiated"},
	{"ssl.enabled.protocols", "is for Java clients; remove it, as the version is negotiated"},
	{"bootstrap.servers", "is not read from this file; remove it, and give --kafka"},
	{"metadata.broker.list", "is not read from this file; remove it, and give --kafka"},
	{"session.timeout.ms", "is not read from this file; remove it, and give --session-timeout"},
	{"group.id", "is not read from this file; remove it, and give --group"},
}

// ParseProperties reads KEY=VALUE lines, in which a backslash is a plain character.
// It reports every invalid line, and never quotes a value.
func ParseProperties(text string) (Properties, error) {
	p := Properties{ck.ConfigMap{}}
	var errs []error
	inRefusedValue := false
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n") {
		line = strings.TrimSpace(line)
		if !inRefusedValue {
			err := p.add(line)
			if err == nil {
				continue
			}
			errs = append(errs, fmt.Errorf("line %d: %w", i+1, err))
		}
		inRefusedValue = strings.HasSuffix(line, `\`) // Java continues it on the next line
	}
	if len(errs) > 0 {
		const errorsShown = 10
		return Properties{}, errors.Join(errs[:min(len(errs), errorsShown)]...)
	}
	return p, p.checkTogether()
}

func (p Properties) add(line string) error {
	if line == "" || line[0] == '#' || line[0] == '!' {
		return nil
	}
	key, value, ok := strings.Cut(line, "=")
	key, value = strings.TrimSpace(key), strings.TrimSpace(value)
	if !ok || !quotableKey.MatchString(key) {
		return errors.New("write KEY=VALUE on one line, such as security.protocol=SASL_SSL")
	}
	for _, advice := range keyAdvice {
		if strings.HasPrefix(key, advice[0]) {
			return fmt.Errorf("%s %s", key, advice[1])
		}
	}
	if key == "sasl.mechanisms" {
		key = "sasl.mechanism"
	}
	_, repeated := p.values[key]
	switch {
	case agreesWithOurs(key, value):
	case !connectionKey.MatchString(key):
		return fmt.Errorf("%s is not about the connection; remove it, as exactly-once results depend on rekap's own settings", key)
	case key == "ssl.keystore.location" && strings.HasSuffix(strings.ToLower(value), ".jks"):
		return errors.New("ssl.keystore.location names a Java keystore; convert it with `keytool -importkeystore -deststoretype PKCS12`")
	case (key == "security.protocol" || key == "sasl.mechanism") && strings.ContainsAny(value, `"'`):
		return errors.New("quotes count as part of a value; remove them throughout the file")
	case repeated:
		return fmt.Errorf("%s is set twice; keep one", key)
	default:
		p.values[key] = value
	}
	return nil
}

// agreesWithOurs lets a file that other clients share ask for what rekap does anyway.
func agreesWithOurs(key, value string) bool {
	ours := writerSettings(0)
	maps.Copy(ours, consumerSettings(""))
	setting, ok := ours[key]
	return ok && fmt.Sprint(setting) == value
}

// checkTogether refuses what librdkafka would ignore or wait on forever.
func (p Properties) checkTogether() error {
	get := func(key string) string {
		value, _ := p.values[key].(string)
		return strings.ToLower(value)
	}
	protocol := get("security.protocol")
	for _, key := range slices.Sorted(maps.Keys(p.values)) {
		if strings.HasPrefix(key, "sasl.") && !strings.HasPrefix(protocol, "sasl_") {
			return fmt.Errorf("%s has no effect without security.protocol=SASL_SSL or SASL_PLAINTEXT; add one", key)
		}
		if strings.HasPrefix(key, "ssl.") && !strings.HasSuffix(protocol, "ssl") {
			return fmt.Errorf("%s has no effect without security.protocol=SSL or SASL_SSL; add one", key)
		}
	}
	switch mechanism := get("sasl.mechanism"); {
	case mechanism == "" && strings.HasPrefix(protocol, "sasl_"):
		return errors.New("add sasl.mechanism, such as PLAIN or SCRAM-SHA-512")
	case mechanism == "oauthbearer" && get("sasl.oauthbearer.method") != "oidc" && get("enable.sasl.oauthbearer.unsecure.jwt") != "true":
		return errors.New("OAUTHBEARER needs a source of tokens; add sasl.oauthbearer.method=oidc and its settings")
	default:
		return nil
	}
}
