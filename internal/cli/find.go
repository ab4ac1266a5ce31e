package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func (a *app) findCommand() *cobra.Command {
	req := new(lacunav1.FindRequest)
	cmd := &cobra.Command{
		Use:   "find TEXT",
		Short: "List the retained facts whose content holds a text",
		Long: `Searches every retained payload, view, projection and name. TEXT matches in any letter case,
and where JSON, HTML or a URL escapes it. It does not match inside base64, compressed
or encrypted content, or text that is not UTF-8.`,
		Example: `  lacuna find ada@example.org
  lacuna find "Ada Byron" --json | jq .seq`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			req.Tenant, req.Text = a.tenant, args[0]
			return a.find(cmd.Context(), req)
		},
	}
	cmd.Flags().Uint64Var(&req.Limit, "limit", 0, "stop after `N` facts; 0 is no limit")
	return cmd
}

func (a *app) find(ctx context.Context, req *lacunav1.FindRequest) error {
	service, err := a.compliance(ctx)
	if err != nil {
		return err
	}
	bar := a.progress("Searching", -1, false)
	defer bar.Close()
	var damaged []uint64
	found := 0
	for page, err := range lacunav1.Responses(ctx, service.Find, req) {
		if err != nil {
			return err
		}
		_ = bar.Clear()
		for _, e := range page.GetEntries() {
			e.Origin = page.GetOrigin()
			if err := a.printEntry(e); err != nil {
				return err
			}
		}
		if err := a.stdout.Flush(); err != nil {
			return err
		}
		damaged, found = append(damaged, page.GetDamaged()...), found+len(page.GetEntries())
		bar.ChangeMax64(int64(page.GetSize()))
		_ = bar.Set64(int64(page.GetNext()))
	}
	switch {
	case len(damaged) > 0:
		return fmt.Errorf("%s could not be searched, being damaged (%s); `lacuna verify --deep` lists them all",
			counted(len(damaged), "fact"), joinSeqs(damaged[:min(len(damaged), planRows)]))
	case found == 0 && !a.json:
		a.noticef("No retained fact holds this text.")
	}
	return nil
}
