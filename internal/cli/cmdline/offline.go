package cmdline

import (
	"fmt"
	"os"

	"filippo.io/age"
	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/datadir"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/restore"
	"github.com/lacuna-ledger/lacuna/internal/roots"
)

// FolderFlags say where the keys of a stopped data folder are.
type FolderFlags struct{ Config, KeysDir string }

func (f *FolderFlags) Register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.Config, "config", "", "the daemon's configuration `FILE`, to find a stopped folder's keys and object storage")
	cmd.Flags().StringVar(&f.KeysDir, "keys-dir", "", "`DIR` of a stopped folder's keys, if that is not keys/ inside it")
	cmd.MarkFlagsMutuallyExclusive("config", "keys-dir")
}

func (f *FolderFlags) Folder(path string) (datadir.Dir, error) {
	if f.Config == "" {
		return datadir.Dir{Path: path, Keys: f.KeysDir}, nil
	}
	c, err := config.Load(f.Config)
	return c.Dir(path), err
}

// Homes returns where root keys are. A keys folder names the home of its own, so no flag is needed to find that.
func (f *FolderFlags) Homes(disk durable.Disk) (*roots.Homes, error) {
	c, err := OptionalConfig(f.Config)
	if err != nil {
		return nil, err
	}
	return roots.Open(c.Keys.Root, disk)
}

// StoreFlags say how to read a snapshot store.
type StoreFlags struct{ Keys, Identity string }

func (f *StoreFlags) Register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.Keys, "keys", "", "the `STORE` to take a snapshot's keys half from, if it is kept apart")
	cmd.Flags().StringVar(&f.Identity, "identity", "", "the age identity `FILE` that opens an encrypted keys half")
}

func (f *StoreFlags) Source(store string, c config.Config) (restore.Source, error) {
	s := restore.Source{Store: store, Keys: f.Keys, Access: c.S3.Access()}
	if f.Identity == "" {
		return s, nil
	}
	file, err := os.Open(f.Identity)
	if err != nil {
		return s, err
	}
	defer file.Close()
	s.Identities, err = age.ParseIdentities(file)
	if err != nil {
		return s, fmt.Errorf("%s is not a file of age identities, such as age-keygen writes", f.Identity)
	}
	return s, nil
}

// OptionalConfig reads a configuration file, if one is named.
func OptionalConfig(path string) (config.Config, error) {
	if path == "" {
		return config.Default(), nil
	}
	return config.Load(path)
}
