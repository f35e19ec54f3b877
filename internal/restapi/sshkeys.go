package restapi

import (
	"context"
	"net/http"
	"time"
)

// An SSHKey is a public key that opens all of its user's workspaces.
type SSHKey struct {
	// Fingerprint is as "ssh-keygen -l" prints it.
	Fingerprint string `json:"fingerprint"`
	// PublicKey is its type and data, without the Comment.
	PublicKey string    `json:"publicKey"`
	Comment   string    `json:"comment,omitempty"`
	Added     time.Time `json:"added"`
}

// AddSSHKeyRequest is the body of addSshKey.
type AddSSHKeyRequest struct {
	// PublicKey is the line of a .pub file.
	PublicKey string `json:"publicKey"`
}

// RemoveSSHKeyRequest is the body of removeSshKey.
type RemoveSSHKeyRequest struct {
	Fingerprint string `json:"fingerprint"`
}

// SSHKeys lists the caller's keys.
func (c *Client) SSHKeys(ctx context.Context) ([]SSHKey, error) {
	return listAll[SSHKey](ctx, c, ActionPath("sshKeys"))
}

// AddSSHKey gives a key to all of the caller's workspaces, and says whether it is new.
// A new one can take some seconds to reach a running pod; any other costs the server one read.
func (c *Client) AddSSHKey(ctx context.Context, publicKeyLine string) (key SSHKey, added bool, _ error) {
	answer, err := c.do(ctx, call{method: http.MethodPost, path: ActionPath("addSshKey"), in: AddSSHKeyRequest{PublicKey: publicKeyLine}, out: &key})
	return key, answer.status == http.StatusCreated, err
}

// RemoveSSHKey takes a key from all of the caller's workspaces.
func (c *Client) RemoveSSHKey(ctx context.Context, fingerprint string) error {
	return c.post(ctx, ActionPath("removeSshKey"), RemoveSSHKeyRequest{Fingerprint: fingerprint})
}
