package rpc_test

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	"github.com/goal-sidecar/goal-sidecar/rpc"
)

func serveSite(t *testing.T, options rpc.ListenOptions) *url.URL {
	site, err := rpc.ListenSite(options)
	testkit.RequireNoError(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() {
		done <- site.Serve(ctx, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), "/api/")
	}()
	t.Cleanup(func() {
		cancel()
		testkit.RequireNoError(t, <-done)
	})
	return testkit.Must(url.Parse(site.URL()))
}

func requestStatus(t *testing.T, client *http.Client, site *url.URL, path, host, origin, token string) int {
	request := testkit.Must(http.NewRequest(http.MethodGet, site.Scheme+"://"+site.Host+path, nil))
	request.Host, request.Close = host, true
	request.Header.Set("Authorization", "Bearer "+token)
	if origin != "" {
		request.Header.Set("Origin", origin)
	}
	response, err := client.Do(request)
	testkit.RequireNoError(t, err)
	defer response.Body.Close()
	return response.StatusCode
}

// writeTestCertificate returns the files of httptest's certificate for example.com and 127.0.0.1, and a client that trusts it.
func writeTestCertificate(t *testing.T) (certFile, keyFile string, client *http.Client) {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	writePEM := func(kind string, data []byte) string {
		return testkit.WriteFile(t, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data})))
	}
	certificate := server.TLS.Certificates[0]
	return writePEM("CERTIFICATE", certificate.Certificate[0]), writePEM("PRIVATE KEY", testkit.Must(x509.MarshalPKCS8PrivateKey(certificate.PrivateKey))), server.Client()
}

func TestSite_ChecksTokenHostAndOrigin(t *testing.T) {
	site := serveSite(t, rpc.ListenOptions{Address: "127.0.0.1:0", Origins: []string{"https://proxy.test"}})
	token := strings.TrimPrefix(site.Fragment, "token=")
	if other := serveSite(t, rpc.ListenOptions{Address: "127.0.0.1:0"}); len(token) < 26 || other.Fragment == site.Fragment {
		t.Fatalf("the tokens in %s and %s are not random", site, other)
	}
	for _, test := range []struct {
		path, host, origin, token string
		expected                  int
	}{
		{"/", "", "", "", 200},
		{"/api/", "", "", "", 401},
		{"/%61pi/", "", "", "wrong", 401},
		{"/api/?token=" + token, "", "", "", 401},
		{"/api/", "", "http://" + site.Host, token, 200},
		{"/api/", "localhost:9", "http://localhost:9", token, 200},
		{"/api/", "proxy.test", "https://proxy.test", token, 200},
		{"/api/", "", "http://127.0.0.1:9", token, 403},
		{"/api/", "", "null", token, 403},
		{"/", "other.test:" + site.Port(), "", token, 403},
	} {
		if status := requestStatus(t, http.DefaultClient, site, test.path, test.host, test.origin, test.token); status != test.expected {
			t.Errorf("%+v: status is %d", test, status)
		}
	}
}

func TestSite_ServesCertificateNamesOverTLS(t *testing.T) {
	certFile, keyFile, client := writeTestCertificate(t)
	site := serveSite(t, rpc.ListenOptions{Address: "https://127.0.0.1:0", Token: "secret", CertFile: certFile, KeyFile: keyFile})
	if site.Fragment != "" {
		t.Errorf("the URL %s has the provided token", site)
	}
	for host, expected := range map[string]int{"example.com": 200, "other.test": 403} {
		if status := requestStatus(t, client, site, "/api/", host, "https://"+host, "secret"); status != expected {
			t.Errorf("host %s: status is %d; expected %d", host, status, expected)
		}
	}
}

func TestListenSite_RejectsUnsafeOptions(t *testing.T) {
	certFile, keyFile, _ := writeTestCertificate(t)
	for expected, options := range map[string]rpc.ListenOptions{
		"requires TLS":          {Address: ":0", Token: "secret"},
		"requires a token":      {Address: "https://:0", CertFile: certFile, KeyFile: keyFile},
		"must be used together": {Address: "https://127.0.0.1:0"},
		"must be http://":       {Address: "ws://127.0.0.1:0"},
		"no user info":          {Address: "http://127.0.0.1:0/?token=secret"},
	} {
		_, err := rpc.ListenSite(options)
		if configErr, _ := errors.AsType[rpc.ConfigError](err); !strings.Contains(string(configErr), expected) {
			t.Errorf("%s: error is %v; expected %q", options.Address, err, expected)
		}
	}
}
