package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"github.com/lacuna-ledger/lacuna/client"
)

// model is the read model. It has each loan under the seq that it came from, which is how erasures list it.
type model struct {
	Consumer string `json:"consumer"`
	// Next and Origin say how far it has come, so that an old copy of the file is sent all that it lacks.
	Next   uint64          `json:"next"`
	Origin string          `json:"origin"`
	Loans  map[uint64]loan `json:"loans"`
}

type loan struct {
	grant
	// Account and Officer are empty once that name is erased.
	Account string `json:"account"`
	Officer string `json:"officer"`
	// Blobs are the numbers of what can be erased by itself, while the fact stays.
	Blobs []uint64 `json:"blobs"`
}

// update is a transaction. It reads the file anew, since another process may have had the consumer meanwhile.
func update(ctx context.Context, path string, change func(*model) error) error {
	m, err := load(path)
	if err != nil {
		return err
	}
	if err := change(m); err != nil {
		return err
	}
	position := client.PositionOf(ctx)
	m.Next = position.Next
	m.Origin = position.Origin
	return save(path, m)
}

func load(path string) (*model, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	m := new(model)
	return m, json.Unmarshal(data, m)
}

// save replaces the file durably. The draft always has the same name, so one that a crash left cannot outlive an erasure.
func save(path string, m *model) error {
	draft, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(draft).Encode(m), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), path); err != nil {
		return err
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
