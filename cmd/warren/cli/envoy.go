package cli

import (
	"bytes"
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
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

	"github.com/warren-rde/warren/crds"
	"github.com/warren-rde/warren/internal/api"
	"github.com/warren-rde/warren/internal/envoyconfig"
)

type envoyFlags struct {
	envoyconfig.Bootstrap
	out, bind, protocol, expires string
	lifetime                     time.Duration
}

func (o *options) envoyBootstrapCommand() *cobra.Command {
	var f envoyFlags
	cmd := &cobra.Command{
		Use:   "envoy-bootstrap --out DIR",
		Short: "Write the files with which a stock Envoy serves Warren's hosts and ports",
		Long: `Write the files with which a stock Envoy serves Warren's hosts and ports:
envoy.yaml, a client certificate with its key, and the CA's certificate.

Whoever has the key can get the HTTPS certificate's key too, and claim any client's
address. "warren token revoke --envoy NAME" takes that back.`,
		Example: "  warren envoy-bootstrap --out envoy --bind 0.0.0.0\n  envoy -c envoy/envoy.yaml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := f.check(); err != nil {
				return usageError(cmd, err)
			}
			return o.bootstrapEnvoy(cmd, f)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.out, "out", "", "the `directory` to write to")
	flags.StringVar(&f.bind, "bind", "127.0.0.1", "the `address` on which Envoy serves users; 0.0.0.0 or :: for all")
	flags.StringVar(&f.Name, "name", "envoy", "the `name` in the certificate, and the node's ID")
	flags.StringSliceVar(&f.ControlPlanes, "control-plane", nil, "the `addresses` (HOST:PORT) at which Envoy reaches the control planes (default: the server's word)")
	flags.StringVar(&f.protocol, "xds", "delta", "the `protocol`: delta, or sotw for state-of-the-world")
	flags.Uint16Var(&f.AdminPort, "envoy-admin-port", 0, "a `port` on loopback for Envoy's admin interface (default: none)")
	flags.StringVar(&f.Dir, "mounted-at", "", "the `directory` in which Envoy will find the files (default: --out)")
	flags.StringVar(&f.expires, "expires", "365d", "`lifetime` of the certificate")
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
	if f.StateOfTheWorld = f.protocol == "sotw"; !f.StateOfTheWorld && f.protocol != "delta" {
		return fmt.Errorf("--xds %q: use delta or sotw", f.protocol)
	}
	if f.lifetime, err = crds.ParseDuration(f.expires); err != nil {
		return fmt.Errorf("--expires %q: %w", f.expires, err)
	}
	return errors.Join(checkName("--name", f.Name), envoyconfig.CheckAddresses(f.ControlPlanes))
}

func (o *options) bootstrapEnvoy(cmd *cobra.Command, f envoyFlags) error {
	client, err := o.connect()
	if err != nil {
		return err
	}
	defer client.Close()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	public, errPublic := x509.MarshalPKIXPublicKey(key.Public())
	private, errPrivate := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(errPublic, errPrivate); err != nil {
		return err
	}
	issued, err := client.CreateEnvoyCertificate(cmd.Context(), api.EnvoyCertificateRequest{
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

	err = writePrivately(f.out, map[string][]byte{
		envoyconfig.BootstrapFile: bootstrap.Bytes(), envoyconfig.CAFile: []byte(issued.CA), envoyconfig.CertificateFile: []byte(issued.Certificate),
		envoyconfig.KeyFile: pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}),
	})
	if err != nil {
		return err
	}
	out := cmd.OutOrStdout()
	say(out, "Envoy will listen on %s, and follow the control plane at %s.", f.Bind, strings.Join(f.ControlPlanes, ", "))
	say(out, "Its certificate lasts until %s. Start it with:", issued.Expires.Format(time.DateOnly))
	say(out, "  envoy -c %s", shellQuote(filepath.Join(f.Dir, envoyconfig.BootstrapFile)))
	return nil
}

// writePrivately replaces no file until all are written, so that a full disk leaves
// a working Envoy's as they were. It replaces only what it wrote before.
func writePrivately(dir string, files map[string][]byte) error {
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
