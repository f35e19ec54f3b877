package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/warren-rde/warren/controlplane/store"
)

// The Secrets' names, after the installation's name and a hyphen.
const (
	keysSecret        = "keys"
	revocationsSecret = "revocations"
	tokensSecret      = "tokens-" // and an RDEAgent's UID

	AdminSecret    = "admin"
	JoinSecret     = "join"
	EtcdSecret     = "etcd"
	EtcdNodeSecret = "etcd-node"
)

// OwnsSecret reports whether a name in the installation's namespace is that of a Secret which it makes for itself.
func (in Installation) OwnsSecret(name string) bool {
	suffix, ok := strings.CutPrefix(name, in.secretName(""))
	return ok && (strings.HasPrefix(suffix, tokensSecret) ||
		slices.Contains([]string{keysSecret, revocationsSecret, AdminSecret, JoinSecret, EtcdSecret, EtcdNodeSecret}, suffix))
}

// SecretData is the content of a Secret.
type SecretData = map[string][]byte

func (in Installation) secretName(suffix string) string { return in.Name + "-" + suffix }

// secret returns one of the installation's Secrets. One that is absent comes
// back empty, without a resource version.
func (s *Store) secret(ctx context.Context, suffix string) (*corev1.Secret, error) {
	name := s.installation.secretName(suffix)
	secret, err := s.secrets.Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: s.installation.Labels()}}, nil
	case err != nil:
		return nil, Translate(err)
	case secret.Labels[InstallationLabel] != s.installation.ID():
		return nil, fmt.Errorf("the Secret %s/%s is not this installation's; delete it, or if it is from a backup label it %s=%s",
			secret.Namespace, name, InstallationLabel, s.installation.ID())
	}
	return secret, nil
}

// edit stores what change makes of a Secret, unless that is the same. It calls
// change again if another writer came between.
func (s *Store) edit(ctx context.Context, suffix string, change func(*corev1.Secret) error) (*corev1.Secret, error) {
	for {
		old, err := s.secret(ctx, suffix)
		if err != nil {
			return nil, err
		}
		secret := old.DeepCopy()
		if err := change(secret); err != nil {
			return nil, err
		}
		switch {
		case reflect.DeepEqual(secret.Data, old.Data):
			return old, nil
		case old.ResourceVersion == "":
			secret, err = s.secrets.Create(ctx, secret, metav1.CreateOptions{})
		default:
			secret, err = s.secrets.Update(ctx, secret, metav1.UpdateOptions{})
			if apierrors.IsNotFound(err) {
				continue
			}
		}
		if err := Translate(err); !errors.Is(err, store.ErrConflict) {
			return secret, err
		}
	}
}

// UpdateSecret replaces the content of the Secret NAME-suffix with what change
// makes of it, and returns that. change gets nil if there is no such Secret, and
// may be called several times.
func (s *Store) UpdateSecret(ctx context.Context, suffix string, change func(SecretData) (SecretData, error)) (SecretData, error) {
	secret, err := s.edit(ctx, suffix, func(secret *corev1.Secret) (err error) {
		secret.Data, err = change(secret.Data)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("updating the Secret %s: %w", s.installation.secretName(suffix), err)
	}
	return secret.Data, nil
}

// decode reads the JSON under a key. It leaves the zero value if that is absent.
func decode[T any](secret *corev1.Secret, key string) (value T, err error) {
	if data := secret.Data[key]; data != nil {
		if err := json.Unmarshal(data, &value); err != nil {
			return value, fmt.Errorf("decoding %s in the Secret %s: %w", key, secret.Name, err)
		}
	}
	return value, nil
}

func encode(secret *corev1.Secret, key string, value any) (err error) {
	if secret.Data == nil {
		secret.Data = SecretData{}
	}
	secret.Data[key], err = json.Marshal(value)
	return err
}
