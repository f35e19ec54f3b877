package kube

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/warren-rde/warren/controlplane/auth/identity"
	kubestore "github.com/warren-rde/warren/controlplane/store/kube"
	"github.com/warren-rde/warren/crds"
)

const (
	tokenKey       = "token"
	minTokenLength = 16
	// defaultSecretGrace is how long a token outlasts its authSecret, so that deleting
	// the Secret and creating it again ends no connection.
	defaultSecretGrace = 30 * time.Second
)

func tokenSecretName(agent *crds.RDEAgent) string {
	return cmp.Or(agent.Spec.AuthSecret, objectName(agent))
}

func secretMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
}

func tokenIn(secret *corev1.Secret) string { return strings.TrimSpace(string(secret.Data[tokenKey])) }

// syncToken has gateways accept the token that the RDEAgent's Secret holds, and
// reports TokenAccepted. It returns the version of that Secret, and a problem only
// if no pod could start with it.
func (w *workspaces) syncToken(ctx context.Context, agent *crds.RDEAgent) (version string, err error) {
	var unusable *problem
	switch {
	case agent.Spec.AuthSecret != "":
		version, unusable, err = w.admitUsersToken(ctx, agent)
	case agent.Spec.WorkloadContainer != nil:
		version, err = w.admitGeneratedToken(ctx, agent)
	default:
		err = w.AdmitToken(ctx, agent, "")
	}
	if err != nil && problemIn(err) == nil {
		return "", err
	}
	w.Report(agent.UID, crds.ConditionTokenAccepted, unusable.condition(crds.ConditionTokenAccepted, agent))
	if unusable != nil && unusable.reason == reasonMissingSecret {
		return "", unusable
	}
	if err == nil && (version == "" || tokenSecretName(agent) != objectName(agent)) {
		err = w.removeChild(ctx, agent, secretMetadata())
	}
	return version, err
}

func (w *workspaces) admitUsersToken(ctx context.Context, agent *crds.RDEAgent) (version string, unusable *problem, err error) {
	secret, err := w.readSecret(ctx, agent)
	if err != nil {
		return "", nil, err
	}
	token := tokenIn(secret)
	switch _, hasKey := secret.Data[tokenKey]; {
	case !exists(secret):
		unusable = problemf(reasonMissingSecret, "The Secret %s, which authSecret names, does not exist; create it with the key %q", secret.Name, tokenKey)
	case !hasKey:
		unusable = problemf(reasonMissingSecret, "The Secret %s, which authSecret names, has no key %q", secret.Name, tokenKey)
	case len(token) < minTokenLength:
		token, unusable = "", problemf(reasonTokenTooShort, "The token in the Secret %s must have at least %d characters", secret.Name, minTokenLength)
	}
	if key := client.ObjectKeyFromObject(agent); exists(secret) {
		w.missingSince.Delete(key)
	} else if since, _ := w.missingSince.LoadOrStore(key, time.Now()); time.Since(since.(time.Time)) < cmp.Or(w.secretGrace, defaultSecretGrace) {
		return "", unusable, nil
	}
	// The status names the token, so that it stays revoked if the record of revocations is lost.
	revoked := problemf(reasonTokenRevoked, "The token in the Secret %s, with the digest %.6s, has been revoked; put a new one there", secret.Name, digest(token))
	if stored := meta.FindStatusCondition(agent.Status.Conditions, crds.ConditionTokenAccepted); stored != nil && stored.Message == revoked.message {
		token, unusable = "", revoked
	}
	if err = w.AdmitToken(ctx, agent, token); errors.Is(err, kubestore.ErrTokenRevoked) {
		unusable, err = revoked, nil
	}
	return secret.ResourceVersion, unusable, err
}

func (w *workspaces) admitGeneratedToken(ctx context.Context, agent *crds.RDEAgent) (version string, err error) {
	secret, err := w.readSecret(ctx, agent)
	if err != nil {
		return "", err
	}
	if err := w.vet(ctx, agent, secret); err != nil {
		return "", err
	}
	// The token is stored before it is admitted, so a crash in between loses nothing.
	admit := func(renew bool) error {
		err := w.saveChild(ctx, agent, secret, func() {
			if renew {
				secret.Data = map[string][]byte{tokenKey: []byte(identity.NewAgentToken())}
			}
		})
		if err != nil {
			return err
		}
		w.rememberSecret(agent, secret)
		return w.AdmitToken(ctx, agent, tokenIn(secret))
	}
	if err = admit(len(tokenIn(secret)) < minTokenLength); errors.Is(err, kubestore.ErrTokenRevoked) {
		err = admit(true)
	}
	return secret.ResourceVersion, err
}

// readSecret returns the Secret with the RDEAgent's token, with only its name if
// there is none. The cache holds no Secret's data, so it is fetched when its
// metadata shows a change.
func (w *workspaces) readSecret(ctx context.Context, agent *crds.RDEAgent) (*corev1.Secret, error) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: agent.Namespace, Name: tokenSecretName(agent)}}
	key, seen := client.ObjectKeyFromObject(secret), secretMetadata()
	if err := w.cached.Get(ctx, key, seen); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	if known, ok := w.secrets.Load(client.ObjectKeyFromObject(agent)); ok {
		if known := known.(*corev1.Secret); known.UID == seen.UID && known.ResourceVersion == seen.ResourceVersion {
			return known.DeepCopy(), nil
		}
	}
	if !exists(seen) && agent.Spec.AuthSecret != "" {
		return secret, nil // The watch tells when it comes.
	}
	if err := w.api.Get(ctx, key, secret); err != nil {
		return secret, client.IgnoreNotFound(err)
	}
	w.rememberSecret(agent, secret)
	return secret, nil
}

func (w *workspaces) rememberSecret(agent *crds.RDEAgent, secret *corev1.Secret) {
	w.secrets.Store(client.ObjectKeyFromObject(agent), secret.DeepCopy())
}
