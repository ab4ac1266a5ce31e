package cli

import (
	"fmt"
	"os"

	"filippo.io/age"
	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/datadir"
	"github.com/lacuna-ledger/lacuna/internal/snapshot"
)

// folderFlags say where the keys of a stopped data folder are.
type folderFlags struct{ config, keysDir string }

func (f *folderFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.config, "config", "", "the daemon's configuration `FILE`, to find a stopped folder's keys and object storage")
	cmd.Flags().StringVar(&f.keysDir, "keys-dir", "", "`DIR` of a stopped folder's keys, if that is not keys/ inside it")
	cmd.MarkFlagsMutuallyExclusive("config", "keys-dir")
}

func (f *folderFlags) folder(path string) (datadir.Dir, error) {
	if f.config == "" {
		return datadir.Dir{Path: path, Keys: f.keysDir}, nil
	}
	c, err := config.Load(f.config)
	return c.Dir(path), err
}

// storeFlags say how to read a snapshot store.
type storeFlags struct{ keys, identity string }

func (f *storeFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.keys, "keys", "", "the `STORE` to take a snapshot's keys half from, if it is kept apart")
	cmd.Flags().StringVar(&f.identity, "identity", "", "the age identity `FILE` that opens a keys half from S3")
}

func (f *storeFlags) source(store string, c config.Config) (snapshot.Source, error) {
	s := snapshot.Source{Store: store, Keys: f.keys, Access: c.S3.Access()}
	if f.identity == "" {
		return s, nil
	}
	file, err := os.Open(f.identity)
	if err != nil {
		return s, err
	}
	defer file.Close()
	if s.Identities, err = age.ParseIdentities(file); err != nil {
		return s, fmt.Errorf("%s is not a file of age identities, such as age-keygen writes", f.identity)
	}
	return s, nil
}

// optionalConfig reads a configuration file, if one is named.
func optionalConfig(path string) (config.Config, error) {
	if path == "" {
		return config.Default(), nil
	}
	return config.Load(path)
}
