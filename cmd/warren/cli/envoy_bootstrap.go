package cli

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/warren-rde/warren/cmd/warren/output"
	"github.com/warren-rde/warren/cmd/warren/resource"
	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/envoyconfig"
	"github.com/warren-rde/warren/internal/pki"
	"github.com/warren-rde/warren/internal/restapi"
)

type envoyFlags struct {
	envoyconfig.Bootstrap
	out, bind, protocol, expires string
	lifetime                     time.Duration
}

func (a *app) envoyBootstrapCommand() *cobra.Command {
	var f envoyFlags
	cmd := &cobra.Command{
		Use:   "envoy-bootstrap --out DIR",
		Short: "Write the files with which a stock Envoy serves Warren's hosts and ports",
		Long: `Write the files with which a stock Envoy serves Warren's hosts and ports:
envoy.yaml, a client certificate with its key, and the CA's certificate.

Anyone who has the key can also get the HTTPS certificate's key, and claim any client's
address. "warren token revoke --envoy NAME" revokes the certificate.`,
		Example: "  warren envoy-bootstrap --out envoy --bind 0.0.0.0\n  envoy -c envoy/envoy.yaml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := f.check(); err != nil {
				return usageError(cmd, err)
			}
			return a.bootstrapEnvoy(f)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.out, "out", "", "write the files to this `directory`")
	flags.StringVar(&f.bind, "bind", "127.0.0.1", "have Envoy serve users on this `address`; 0.0.0.0 or :: means all addresses")
	flags.StringVar(&f.Name, "name", "envoy", "use this `name` in the certificate and as Envoy's node ID")
	flags.StringSliceVar(&f.ControlPlanes, "control-plane", nil, "have Envoy reach the control planes at these `addresses`, as HOST:PORT (default: those that the server reports)")
	flags.StringVar(&f.protocol, "xds", "delta", "use this xDS `protocol`: delta, or sotw for state-of-the-world")
	flags.Uint16Var(&f.AdminPort, "envoy-admin-port", 0, "serve Envoy's admin interface on this loopback `port` (default: none)")
	flags.StringVar(&f.Dir, "mounted-at", "", "have Envoy look for the files in this `directory` (default: --out)")
	flags.StringVar(&f.expires, "expires", "365d", "give the certificate this `lifetime`")
	completeFlag(cmd, "xds", choices("delta", "sotw"))
	return cmd
}

func (f *envoyFlags) check() (err error) {
	if f.out == "" {
		return errors.New("--out is missing: name a directory for the files")
	}
	if f.out, err = filepath.Abs(f.out); err != nil {
		return err
	}
	f.Dir = cmp.Or(f.Dir, filepath.ToSlash(f.out))
	if f.bind == "localhost" {
		f.bind = "127.0.0.1"
	}
	if f.Bind, err = netip.ParseAddr(strings.Trim(f.bind, "[]")); err != nil {
		return fmt.Errorf("--bind %q is not an IP address without a port, such as 0.0.0.0", f.bind)
	}
	f.StateOfTheWorld = f.protocol == "sotw"
	if !f.StateOfTheWorld && f.protocol != "delta" {
		return fmt.Errorf("--xds %q: use delta or sotw", f.protocol)
	}
	if f.lifetime, err = crds.ParseDuration(f.expires); err != nil {
		return fmt.Errorf("--expires %q: %w", f.expires, err)
	}
	return errors.Join(resource.CheckName("--name", f.Name), envoyconfig.CheckAddresses(f.ControlPlanes))
}

func (a *app) bootstrapEnvoy(f envoyFlags) error {
	if err := a.connect(); err != nil {
		return err
	}
	key, err := pki.NewKey()
	if err != nil {
		return err
	}
	public, errPublic := x509.MarshalPKIXPublicKey(key.Public())
	private, errPrivate := pki.EncodeKey(key)
	if err := errors.Join(errPublic, errPrivate); err != nil {
		return err
	}
	issued, err := a.client.CreateEnvoyCertificate(a.ctx, restapi.EnvoyCertificateRequest{
		Name: f.Name, PublicKey: string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public})), LifetimeSeconds: new(int64(f.lifetime / time.Second)),
	})
	if err != nil {
		return err
	}
	if len(f.ControlPlanes) == 0 {
		f.ControlPlanes = issued.ControlPlanes
	}
	var bootstrap bytes.Buffer
	if err := f.Write(&bootstrap); err != nil {
		return err
	}

	err = writeEnvoyFiles(f.out, map[string][]byte{
		envoyconfig.BootstrapFile: bootstrap.Bytes(), envoyconfig.CAFile: []byte(issued.CA), envoyconfig.CertificateFile: []byte(issued.Certificate),
		envoyconfig.KeyFile: private,
	})
	if err != nil {
		return err
	}
	a.stdout.Linef("Envoy will listen on %s, and follow the control plane at %s.", f.Bind, strings.Join(f.ControlPlanes, ", "))
	a.stdout.Linef("Its certificate lasts until %s. Start it with:", issued.Expires.Format(time.DateOnly))
	a.stdout.Linef("  envoy -c %s", output.ShellQuote(filepath.Join(f.Dir, envoyconfig.BootstrapFile)))
	return nil
}

// writeEnvoyFiles replaces no file until all are written, so that a full disk does not
// break a working Envoy. It replaces only files that this command wrote before.
func writeEnvoyFiles(dir string, files map[string][]byte) error {
	heading, _, _ := bytes.Cut(files[envoyconfig.BootstrapFile], []byte("\n"))
	if old, _ := os.ReadFile(filepath.Join(dir, envoyconfig.BootstrapFile)); !bytes.HasPrefix(old, heading) {
		for name, content := range files {
			if old, err := os.ReadFile(filepath.Join(dir, name)); err == nil && !bytes.Equal(old, content) {
				return fmt.Errorf("%s is there already, and was not written by this command; choose another --out", filepath.Join(dir, name))
			}
		}
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	staging, err := os.MkdirTemp(dir, ".new-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(staging, name), content, 0o600); err != nil {
			return err
		}
	}
	for name := range files {
		if err := os.Rename(filepath.Join(staging, name), filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}
