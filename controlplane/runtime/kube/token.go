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
	"github.com/warren-rde/warren/controlplane/runtime"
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

// syncToken makes gateways accept the token in the RDEAgent's Secret, and reports TokenAccepted. It
// returns the version of that Secret. It returns a Problem only if no pod could start with the Secret.
func (o *operator) syncToken(ctx context.Context, agent *crds.RDEAgent) (version string, err error) {
	var unusable *runtime.Problem
	switch {
	case agent.Spec.AuthSecret != "":
		version, unusable, err = o.admitUsersToken(ctx, agent)
	case agent.Spec.WorkloadContainer != nil:
		version, err = o.admitGeneratedToken(ctx, agent)
	default:
		err = o.AdmitToken(ctx, agent, "")
	}
	if err != nil && runtime.ProblemIn(err) == nil {
		return "", err
	}
	o.Report(agent.UID, crds.ConditionTokenAccepted, unusable.Condition(crds.ConditionTokenAccepted, agent))
	if unusable != nil && unusable.Reason == runtime.ReasonMissingSecret {
		return "", unusable
	}
	if err == nil && (version == "" || tokenSecretName(agent) != objectName(agent)) {
		err = o.removeChild(ctx, agent, secretMetadata())
	}
	return version, err
}

func (o *operator) admitUsersToken(ctx context.Context, agent *crds.RDEAgent) (version string, unusable *runtime.Problem, err error) {
	secret, err := o.readSecret(ctx, agent)
	if err != nil {
		return "", nil, err
	}
	token := tokenIn(secret)
	switch _, hasKey := secret.Data[tokenKey]; {
	case !exists(secret):
		unusable = runtime.Problemf(runtime.ReasonMissingSecret, "The Secret %s, which authSecret names, does not exist; create it with the key %q", secret.Name, tokenKey)
	case !hasKey:
		unusable = runtime.Problemf(runtime.ReasonMissingSecret, "The Secret %s, which authSecret names, has no key %q", secret.Name, tokenKey)
	case len(token) < minTokenLength:
		token, unusable = "", runtime.Problemf(runtime.ReasonTokenTooShort, "The token in the Secret %s must have at least %d characters", secret.Name, minTokenLength)
	}
	state := o.stateOf(agent)
	if exists(secret) {
		state.secretMissingSince = time.Time{}
	} else if state.secretMissingSince.IsZero() {
		state.secretMissingSince = time.Now()
	}
	if !exists(secret) && time.Since(state.secretMissingSince) < cmp.Or(o.secretGrace, defaultSecretGrace) {
		return "", unusable, nil
	}
	// The status names the token, so that it stays revoked if the record of revocations is lost.
	revoked := runtime.Problemf(runtime.ReasonTokenRevoked, "The token in the Secret %s, with the digest %.6s, has been revoked; put a new one there", secret.Name, runtime.Digest(token))
	if stored := meta.FindStatusCondition(agent.Status.Conditions, crds.ConditionTokenAccepted); stored != nil && stored.Message == revoked.Message {
		token, unusable = "", revoked
	}
	if err = o.AdmitToken(ctx, agent, token); errors.Is(err, kubestore.ErrTokenRevoked) {
		unusable, err = revoked, nil
	}
	return secret.ResourceVersion, unusable, err
}

func (o *operator) admitGeneratedToken(ctx context.Context, agent *crds.RDEAgent) (version string, err error) {
	secret, err := o.readSecret(ctx, agent)
	if err != nil {
		return "", err
	}
	if err := o.checkOwnership(ctx, agent, secret); err != nil {
		return "", err
	}
	// The token is stored before it is admitted, so a crash in between loses nothing.
	admit := func(renew bool) error {
		err := o.saveChild(ctx, agent, secret, func() {
			if renew {
				secret.Data = map[string][]byte{tokenKey: []byte(identity.NewAgentToken())}
			}
		})
		if err != nil {
			return err
		}
		o.stateOf(agent).secret = secret.DeepCopy()
		return o.AdmitToken(ctx, agent, tokenIn(secret))
	}
	if err = admit(len(tokenIn(secret)) < minTokenLength); errors.Is(err, kubestore.ErrTokenRevoked) {
		err = admit(true)
	}
	return secret.ResourceVersion, err
}

// readSecret returns the Secret with the RDEAgent's token, with only its name if
// there is none. The cache holds no Secret's data, so it is fetched when its
// metadata shows a change.
func (o *operator) readSecret(ctx context.Context, agent *crds.RDEAgent) (*corev1.Secret, error) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: agent.Namespace, Name: tokenSecretName(agent)}}
	key, seen := client.ObjectKeyFromObject(secret), secretMetadata()
	if err := o.cached.Get(ctx, key, seen); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	if known := o.stateOf(agent).secret; known != nil && known.UID == seen.UID && known.ResourceVersion == seen.ResourceVersion {
		return known.DeepCopy(), nil
	}
	if !exists(seen) && agent.Spec.AuthSecret != "" {
		return secret, nil // Its creation will cause another reconciliation.
	}
	if err := o.api.Get(ctx, key, secret); err != nil {
		return secret, client.IgnoreNotFound(err)
	}
	o.stateOf(agent).secret = secret.DeepCopy()
	return secret, nil
}
