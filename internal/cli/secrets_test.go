package cli

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/rekap/rekap/internal/app"
	"github.com/rekap/rekap/internal/testing/testenv"
)

func secretFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "secret")
	testenv.Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func runForOutput(t *testing.T, args ...string) (exit int, output string) {
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Timeout)
	defer cancel()
	var all strings.Builder
	return Run(ctx, args, strings.NewReader(""), &all, &all), all.String()
}

func TestUnsafeSettingsAreRefusedWithoutQuotingSecrets(t *testing.T) {
	t.Parallel()
	const token = "canary-0123456789"
	authority := testenv.NewAuthority(t)
	own, other := authority.Issue(), authority.Issue()
	withTLS := " --tls-cert " + own.CertFile + " --tls-key " + own.KeyFile
	for _, c := range [][2]string{
		{"--listen 0.0.0.0:0", "with --read-token and --write-token"},
		{"--http :0", "--http :0 would let anyone"},
		{"--listen 0.0.0.0:0" + withTLS, "would let anyone"},
		{"--kafka-listen 192.0.2.1:0 --admin-token " + token, "tokens do not guard it"},
		{"--read-token canary", "16 to 1024 characters"},
		{"--read-token aaaaaaaaaaaaaaaaaaaab", "too easy to guess"},
		{"--write-token " + token + "é", "printable ASCII"},
		{"--read-token " + token + " --write-token " + token, "--write-token: this token is also the read token"},
		{"--read-token " + token + " --admin-token-file " + secretFile(t, token+"x\n"+token), "--admin-token-file: token 2: this token is also"},
		{"--read-token-file " + secretFile(t, "\n# canary\n"), "the file is empty"},
		{"--read-token-file " + secretFile(t, strings.Repeat("canary", 1<<18)), "over 1 MiB"},
		{"--read-token-file " + t.TempDir(), "is a directory"},
		{"--read-token-file " + token, "no such file"},
		{"--tls-cert " + own.CertFile, "give both"},
		{"--tls-cert " + own.CertFile + " --tls-key " + other.KeyFile, "does not match"},
		{"--tls-cert " + own.CertFile + " --tls-key canary", "--tls-key: cannot read"},
		{"--tls-client-ca " + authority.CertFile, "needs --tls-cert"},
		{"--tls-client-ca " + own.KeyFile + withTLS, "no PEM certificate"},
		{"--kafka-config " + secretFile(t, "sasl.jaas.config=canary"), "line 1: sasl.jaas.config is for Java"},
		{"--kafka-config " + secretFile(t, "client.rack=a"), "add --kafka"},
		{"--redis redis://h --redis-file " + secretFile(t, "redis://:canary@h"), "not both"},
		{"--redis-file redis://:canary@h", "no such file"},
		{"--redis redis://:a/canary@127.0.0.1:1", "percent-encode"},
		{"--db-file postgres://u:canary@h", "no such file"},
		{"--db mysql://u:canary@127.0.0.1:1", "write postgres://"},
		{"--db postgres://u:canary%@127.0.0.1:1", "percent-encode"},
		{"--db postgres://u:a@canary@127.0.0.1:1/x", "percent-encode"},
		{"--db postgres://127.0.0.1:1/canary@127.0.0.1:1/x", "percent-encode"},
		{"--db-file " + secretFile(t, "postgres://u:a@127.0.0.1:1?canary@127.0.0.1:1/x=y"), "percent-encode"},
	} {
		exit, output := runForOutput(t, append([]string{"up", "--once", "--data", t.TempDir()}, strings.Fields(c[0])...)...)
		if exit == exitDone || !strings.Contains(output, c[1]) || strings.Contains(output, "canary") {
			t.Errorf("%s: got %d %s, want %s", c[0], exit, output, c[1])
		}
	}
}

func TestSecretFilesAsEditorsSaveThem(t *testing.T) {
	t.Parallel()
	for _, content := range []string{"a#b", "a#b\n", "\ufeffa#b\r\n", "# note\r\r a#b\t\rold", "\xff\xfea\x00#\x00b\x00\r\x00\n\x00"} {
		if got, err := app.Secret("--token", "", secretFile(t, content)); got != "a#b" || err != nil {
			t.Errorf("%q: got %q, %v", content, got, err)
		}
	}
}

func TestHelpShowsNothingOfTheEnvironment(t *testing.T) {
	for _, name := range []string{"TOKEN", "READ_TOKEN", "WRITE_TOKEN", "ADMIN_TOKEN", "DB", "REDIS", "TLS_KEY", "CLIENT_KEY", "KAFKA_CONFIG"} {
		t.Setenv("REKAP_"+name, "canary")
	}
	for _, command := range kong.Must(new(commands)).Model.Children {
		if exit, help := runForOutput(t, command.Name, "--help"); exit != exitDone || !strings.Contains(help, "Usage") || strings.Contains(help, "canary") {
			t.Errorf("%s: %d %s", command.Name, exit, help)
		}
	}
}
