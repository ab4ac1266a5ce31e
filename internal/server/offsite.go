package server

import (
	"context"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/tiles"
)

// tieringPause is the longest time between two looks for what can move to the tier.
const tieringPause = time.Minute

func (s *Server) access() bucket.Access {
	access := s.config.S3.Access()
	access.Disk = s.options.Disk
	return access
}

// startTiering comes before any part that reads content.
func (s *Server) startTiering(t *tenant) error {
	c := t.config.Tiering
	if c.Store == "" {
		return nil
	}
	tier, err := s.access().Open(c.Store)
	if err != nil {
		return err
	}
	if err := t.ledger.UseTier(tier, c.CacheSize()); err != nil {
		return err
	}
	t.repeatWrite(tieringFailed, min(c.Delay(), tieringPause), func(ctx context.Context) error {
		return t.ledger.Blobs().Offload(ctx, time.Now().Add(-c.Delay()))
	})
	return nil
}

func (s *Server) startPublishing(t *tenant) error {
	c := t.config.Publish
	if c.Store == "" {
		return nil
	}
	to, err := s.access().Open(c.Store)
	if err != nil {
		return err
	}
	t.repeatWrite(publishingFailed, c.Period(), func(ctx context.Context) error {
		signed, err := t.witnesses.Checkpoint(ctx, t.ledger.Size())
		if err != nil {
			return err
		}
		return tiles.Publish(ctx, t.ledger, to, signed)
	})
	return nil
}
