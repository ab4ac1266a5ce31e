package daemon

import (
	"context"

	"github.com/lacuna-ledger/lacuna/client"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// AsReader runs do while Conn and Client have a new token with only the role reader, whose reads do not wait for the access log.
func (d *Daemon) AsReader(ctx context.Context, do func() error) error {
	secret, err := d.newToken(ctx, lacunav1.Role_ROLE_READER)
	if err != nil {
		return err
	}
	conn, goClient, token := d.Conn, d.Client, d.token
	defer func() {
		d.hangUp()
		d.Conn, d.Client, d.token = conn, goClient, token
	}()
	d.token = secret
	d.Client = nil
	d.Conn, err = d.Dial()
	if err != nil {
		return err
	}
	d.Client, err = client.Dial(d.address.Addr, client.Options{Token: d.token, TLS: d.clientTLS()})
	if err != nil {
		return err
	}
	return do()
}
