package stream

import (
	"fmt"
	"strings"
)

// SinkGroupPrefix and a connector's name are its consumer group, as in Kafka Connect.
const SinkGroupPrefix = "connect-"

// CheckName returns an error unless a name can be a topic's, with room for the suffixes of rekap's own topics.
func CheckName(name string) error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
	if len(name) > 200 || strings.Trim(name, ".") == "" || strings.Trim(name, allowed) != "" {
		return fmt.Errorf("%.200q cannot be part of a topic's name; use up to 200 letters, digits, dots, hyphens and underscores", name)
	}
	return nil
}
