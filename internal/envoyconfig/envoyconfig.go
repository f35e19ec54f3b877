// Package envoyconfig writes the bootstrap file of a stock Envoy. It also has the names on
// which that file, the control plane and the gateways must agree. It imports nothing of
// Envoy's, so that the warren command can use it.
package envoyconfig

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/netip"
	"path"
	"strconv"
	"text/template"

	"github.com/warren-rde/warren/internal/pki"
)

const (
	// BindField is the field of the node's metadata with the listeners' address.
	BindField = "warren.bind"
	// CertificateSecret is the static secret with Envoy's own certificate.
	CertificateSecret = "warren-certificate"
	// GatewaysSecret is the static secret with which Envoy verifies a gateway's certificate.
	GatewaysSecret = "warren-gateways"
	// TCPProtocol is the ALPN protocol of a connection that carries one TCP client.
	TCPProtocol = "warren-tcp/1"
)

// The files of one Envoy.
const (
	BootstrapFile   = "envoy.yaml"
	CAFile          = "ca.pem"
	CertificateFile = "envoy.crt"
	KeyFile         = "envoy.key"
)

// A Bootstrap holds the settings of one Envoy.
type Bootstrap struct {
	Name string
	Bind netip.Addr
	// ControlPlanes are addresses of the form HOST:PORT.
	ControlPlanes   []string
	StateOfTheWorld bool
	// AdminPort is the loopback port of Envoy's admin interface, or zero for none.
	AdminPort uint16
	// Dir is where Envoy finds the other files.
	Dir string
}

//go:embed bootstrap.yaml.tmpl
var bootstrap string

type address struct {
	Host string
	Port uint64
}

func parseAddress(text string) (a address, err error) {
	host, port, err := net.SplitHostPort(text)
	a.Host = host
	if err == nil {
		a.Port, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil || a.Host == "" || a.Port == 0 {
		return a, fmt.Errorf("the control plane's address %q is not HOST:PORT", text)
	}
	return a, nil
}

// CheckAddresses returns an error unless every address is HOST:PORT.
func CheckAddresses(addresses []string) error {
	for _, text := range addresses {
		if _, err := parseAddress(text); err != nil {
			return err
		}
	}
	return nil
}

// Write writes envoy.yaml.
func (b Bootstrap) Write(w io.Writer) error {
	// A JSON string is also a valid YAML string.
	quote := func(text string) (string, error) {
		quoted, err := json.Marshal(text)
		return string(quoted), err
	}
	t, err := template.New(BootstrapFile).Funcs(template.FuncMap{
		"quote": quote, "address": parseAddress,
		"file": func(name string) (string, error) { return quote(path.Join(b.Dir, name)) },
	}).Parse(bootstrap)
	if err != nil {
		return err
	}
	return t.Execute(w, map[string]any{
		"B": b, "BindField": BindField, "CertificateSecret": CertificateSecret, "GatewaysSecret": GatewaysSecret,
		"CAFile": CAFile, "CertificateFile": CertificateFile, "KeyFile": KeyFile,
		"Gateway": pki.Gateway.URI(), "ControlPlane": pki.ControlPlane.URI(),
	})
}
