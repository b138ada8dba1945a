package redact

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func newTestRedactor() *Redactor {
	return New([]string{
		"GITHUB_TOKEN=ghp_0a1b2c3d4e", "PGPASSWORD=postgres", "USE_TOKEN=true", "SHORT_SECRET=abc", "MAX_TOKENS=12345678",
		"BACKUP_PASSPHRASE=correct horse battery", "DATABASE_URL=postgres://app:p%40ss-w0rd@db/app", "PWD=/home/someone/project",
		"GOOGLE_APPLICATION_CREDENTIALS=/etc/app/key.json", "OVERLAPPING_TOKEN=3d4e5f6a7b",
		"TLS_PRIVATE_KEY=-----BEGIN KEY-----\nMIIEvQIBADANBg\nkqhkiG9w0BAQEF\n-----END KEY-----\n",
	}, `API_KEY='two words' STRIPE_SECRET=sk_live_99 make test --password hunter`)
}

// In each expected text, # stands for Placeholder. An empty one means that the text is unchanged.
var redactionCases = [][2]string{
	{"pushed with ghp_0a1b2c3d4e.", "pushed with #."},
	{"xghp_0a1b2c3d4e5f6a7bx", "x#x"},
	{"it is correct horse battery, yes", "it is #, yes"},
	{"?q=correct+horse+battery", "?q=#"},
	{"login p@ss-w0rd or p%40ss-w0rd", "login # or #"},
	{"got two words and sk_live_99", "got # and #"},
	{"-----BEGIN KEY-----\r\n  MIIEvQIBADANBg\r\n  kqhkiG9w0BAQEF\r\n", "-----BEGIN KEY-----\r\n  #\r\n  #\r\n"},
	{"The check `TOKEN=abc make test` failed", "The check `TOKEN=# make test` failed"},
	{`export DB_PASS="no digits here" NPM_TOKEN='a b';X=1`, `export DB_PASS="#" NPM_TOKEN='#';X=1`},
	{"SECRET=\"not closed\nnext line", "SECRET=\"#\nnext line"},
	{"PGPASSWORD=postgres psql postgres", "PGPASSWORD=# psql postgres"},
	{"redis://:pw@cache and https://me:a@b@host/x@y", "redis://:#@cache and https://me:#@host/x@y"},
	{"/v1?access_token=abc&page=2 --password=letmein apiKey=k3y)", "/v1?access_token=#&page=2 --password=# apiKey=#)"},
	{`-H "Authorization: Bearer eyJ0eXAi.x" é`, `-H "Authorization: Bearer #" é`},
	{`login --password s3cret --api-key  'two more' --token=abc -token aBcD --password hunter; hunter`, `login --password # --api-key  '#' --token=# -token # --password #; hunter`},
	{`curl -u admin:letmein --user="me:a b" -H "X-Api-Key: k3y" -H 'Authorization: Basic dXNlcjpw' x`, `curl -u admin:# --user="me:#" -H "X-Api-Key: #" -H 'Authorization: Basic #' x`},
	{"> Cookie: a=b; c=d\r\nprivate-token:t0k", "> Cookie: #\r\nprivate-token:#"},
	{"(sk-ant-api03-" + "aB3dE6gH9jK2mN5p), AKIA" + "IOSFODNN7EXAMPLE eyJhbGciOiJIUzI1NiJ9.e30.c2ln.", "(#), # #."},
	{"The --token flag, --password PASSWORD, --token <t1> --token $T1 --token-budget 5000 --no-password db1 --password-stdin r2 --token", ""},
	{"docker run -u 1000:1000 -u node:node; date -u +%H:%M; git push -u origin a:b; redis -u redis://h1", ""},
	{`{Authorization: authHeader, token: Uint8Array, cookie: string} run("--token " + t1) Idempotency-Key: a1 X-Api-Key: required`, ""},
	{"npm_config_python3_path task-0a1b2c3d4e5f6g7h8 sk-learn-is-version-1-of-it ASIA hf_hub_download", ""},
	{"true abc postgres 12345678 /home/someone/project /etc/app/key.json correct horse", ""},
	{"USE_TOKEN=true TOKEN=$TOKEN SECRET=${OTHER} PASSWORD= TOKEN==x TOKEN_FILE=t1 TESTS_PASS=12 TOKEN=", ""},
	{"parse(token=next_token, key=k1, primary_key=id2, secret=load(1)) Bearer tokens", ""},
	{"http://localhost:8080/a@b ssh://git@host:22/x", ""},
}

func getExpected(c [2]string) string {
	if c[1] == "" {
		return c[0]
	}
	return strings.ReplaceAll(c[1], "#", Placeholder)
}

func TestRedact_ReplacesOnlySecrets(t *testing.T) {
	redactor := newTestRedactor()
	for _, c := range redactionCases {
		expected := getExpected(c)
		if actual := redactor.Redact(c[0]); actual != expected {
			t.Errorf("Redact(%q) = %q, expected %q", c[0], actual, expected)
		}
		if actual := redactor.Redact(expected); actual != expected {
			t.Errorf("redacting %q again gives %q", expected, actual)
		}
	}
}

func TestStream_MatchesRedactForEveryChunking(t *testing.T) {
	var output strings.Builder
	stream := newTestRedactor().NewStream(func(text string) { output.WriteString(text) })
	for _, c := range redactionCases {
		chunkings := [][]string{strings.Split(c[0], "")}
		for index := range len(c[0]) {
			chunkings = append(chunkings, []string{c[0][:index], c[0][index:]})
		}
		for _, chunks := range chunkings {
			output.Reset()
			for _, chunk := range chunks {
				stream.Append(chunk)
			}
			stream.Flush()
			if output.String() != getExpected(c) {
				t.Fatalf("the chunks %q give %q, expected %q", chunks, &output, getExpected(c))
			}
		}
	}
}

func TestStream_BuffersOnlyPossibleSecret(t *testing.T) {
	var output string
	newTestRedactor().NewStream(func(text string) { output += text }).Append("first\nsecond (ghp_")
	if output != "first\nsecond (" {
		t.Fatalf("emitted %q", output)
	}
}

func TestStream_BoundsBufferWithoutDelimiters(t *testing.T) {
	var output strings.Builder
	stream := newTestRedactor().NewStream(func(text string) { output.WriteString(text) })
	padding := strings.Repeat("é", 500)
	for range 300 {
		stream.Append("b2c3d4e" + padding + "ghp_0a1")
		if len(stream.pending) > maxPendingBytes {
			t.Fatalf("%d bytes are buffered", len(stream.pending))
		}
	}
	stream.Flush()
	if expected := "b2c3d4e" + strings.Repeat(padding+Placeholder, 299) + padding + "ghp_0a1"; output.String() != expected {
		t.Fatalf("the output has %d placeholders, expected 299", strings.Count(output.String(), Placeholder))
	}
}

func TestNewForDirectory_RedactsDotenvValues(t *testing.T) {
	directory := t.TempDir()
	const content = "\ufeffA_TOKEN=first-value # comment\r\nexport B_SECRET = 'second value'\r\nC_KEY=\"third-value\nfourth-value\"\nREGION=eu-west-1\nD_TOKEN=\"fifth-value"
	if err := os.WriteFile(filepath.Join(directory, ".env"), []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	actual := NewForDirectory(directory).Redact("first-value second value third-value fourth-value fifth-value eu-west-1")
	if expected := strings.Repeat(Placeholder+" ", 5) + "eu-west-1"; actual != expected {
		t.Fatalf("Redact returned %q, expected %q", actual, expected)
	}
}

func TestIsSecretName(t *testing.T) {
	for expected, names := range map[bool]string{
		true:  "TOKEN PGPASSWORD AWS_SECRET_ACCESS_KEY OPENAI_API_KEY OPENAI_API_KEY_2 SCRIPTED_KEY MYSQL_PWD GH_TOKEN_PROD npm_config__authToken x-api-key",
		false: "PATH PWD OLDPWD KEY PASS MAX_TOKENS TOKENIZERS_PARALLELISM SSH_AUTH_SOCK GIT_AUTHOR_NAME AWS_ACCESS_KEY_ID PGPASSFILE TOKEN_URL SSH_PUBLIC_KEY GIT_CONFIG_KEY_0 GIT_ASKPASS _",
	} {
		for name := range strings.FieldsSeq(names) {
			if IsSecretName(name) != expected {
				t.Errorf("IsSecretName(%q) is not %v", name, expected)
			}
		}
	}
}
