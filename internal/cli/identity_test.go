package cli

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// identity NAME writes NAME.key, as `openssl genpkey -algorithm ed25519` does, and
// NAME.crt, a self-signed certificate for that host name or IP address.
func init() {
	scriptCommands["identity"] = func(ts *testscript.TestScript, _ bool, args []string) {
		write := func(suffix, kind string, der []byte, err error) {
			ts.Check(err)
			ts.Check(os.WriteFile(ts.MkAbs(args[0]+suffix), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		}
		public, key, err := ed25519.GenerateKey(nil)
		ts.Check(err)
		der, err := x509.MarshalPKCS8PrivateKey(key)
		write(".key", "PRIVATE KEY", der, err)

		template := &x509.Certificate{DNSNames: args[:1], NotAfter: time.Now().Add(time.Hour)}
		if ip := net.ParseIP(args[0]); ip != nil {
			template.DNSNames, template.IPAddresses = nil, []net.IP{ip}
		}
		template.Subject.CommonName = args[0]
		der, err = x509.CreateCertificate(rand.Reader, template, template, public, key)
		write(".crt", "CERTIFICATE", der, err)
	}
}
