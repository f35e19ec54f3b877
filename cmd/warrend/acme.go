package main

import (
	"errors"

	"github.com/spf13/pflag"

	"github.com/warren-rde/warren/controlplane"
	"github.com/warren-rde/warren/controlplane/auth/acmecert"
)

// acmeFlags are those for automatic certificates.
type acmeFlags struct{ settings acmecert.Settings }

func (a *acmeFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&a.settings.Email, "acme-email", "", "get certificates from an ACME CA, with an account for this `address`; giving it agrees to the CA's terms")
	flags.StringVar(&a.settings.Directory, "acme-directory", acmecert.DefaultDirectory, "the `URL` of that CA's directory")
	flags.StringVar(&a.settings.CAFile, "acme-ca-file", "", "a PEM `file` with roots to trust for that URL, beside the system's")
}

// apply also gives other flags the defaults of a machine that a CA can reach.
func (a *acmeFlags) apply(flags *pflag.FlagSet, config *controlplane.Config) (err error) {
	if a.settings.Email == "" {
		if flags.Changed("acme-directory") || flags.Changed("acme-ca-file") {
			return errors.New("--acme-directory and --acme-ca-file need --acme-email")
		}
		return nil
	}
	config.ACME = &a.settings
	// No challenge needs plain HTTP, on which tokens would travel in the clear.
	for name, value := range map[string]string{"bind": "0.0.0.0", "https-port": "443", "http-port": "0"} {
		if !flags.Changed(name) {
			err = errors.Join(err, flags.Set(name, value))
		}
	}
	return err
}
