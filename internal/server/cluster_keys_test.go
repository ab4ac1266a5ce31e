package server_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/certificate"
	"github.com/lacuna-ledger/lacuna/internal/datadir"
	"github.com/lacuna-ledger/lacuna/internal/keyring/keyringtest"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/rootkey"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func withOwnRoot(t *testing.T) func(*server.Options) {
	return func(o *server.Options) { o.Config.Keys.Root = t.TempDir() }
}

func rotateKeys(c httpCaller) { c.want(http.StatusOK, "POST", "keys/rotate", "{}") }

func wantCopies(c httpCaller, erasure uint64, want certificate.Copies) {
	c.t.Helper()
	if got := earlierCopies(c, erasure); got != want {
		c.t.Errorf("for erasure %d, earlier copies are %s, want %s", erasure, got, want)
	}
}

// checkThatARotationReachesEveryMember copies each member's folder, and has the cluster rotate by itself.
func checkThatARotationReachesEveryMember(t *testing.T, c *servertest.Cluster, homeOf func(*servertest.Daemon) rootkey.Home) {
	through := c.Follower()
	admin := httpAs(t, through, through.AdminToken)
	rotateKeys(admin) // no secret has been drawn yet
	seq := sure(through.Ledger().Append(t.Context(), batchOf(ledgertest.Fact("s", "y")))).GetReceipts()[0].GetSeq()
	proof := admin.want(http.StatusOK, "GET", fmt.Sprintf("entries/%d/proof/raw", seq), "").body
	proved := sure(sure(chain.ParseProof([]byte(proof))).Check([]string{statusJSON(admin).Get("key").String()}))
	payload := proved.Entries[0].Fact.Payload.BlobID
	c.AwaitLevel()
	copies := map[*servertest.Daemon]string{}
	for _, d := range c.Members {
		d.Stop()
	}
	for _, d := range c.Members {
		copies[d] = datadir.Dir{Path: keyringtest.Copy(t, d.Dir.Path)}.KeysDir("default")
		rotateQuickly(&d.Options)
		d.Restart()
	}
	opens := func(d *servertest.Daemon) bool {
		_, found := keyringtest.Gather(t, homeOf(d), copies[d]).Secret(payload)
		return found
	}
	for name, d := range c.Members {
		if !opens(d) {
			t.Fatalf("the copy of %s's keys does not open before the erasure", name)
		}
	}
	c.AwaitLevel()
	awaitCopies(admin, eraseFact(admin, seq), certificate.CopiesDead)
	for name, d := range c.Members {
		if opens(d) {
			t.Errorf("the certificate says dead, and the copy of %s's keys opens what was erased", name)
		}
	}
}

func TestARotationReachesTheCopiesOfEveryMembersKeys(t *testing.T) {
	t.Parallel()
	checkThatARotationReachesEveryMember(t, servertest.StartCluster(t, withOwnRoot(t)), func(d *servertest.Daemon) rootkey.Home {
		return rootkey.Folder{Path: d.Options.Config.Keys.Root}
	})
}

func TestARotationClaimsNothingForAMemberThatIsAwayOrRemoved(t *testing.T) {
	t.Parallel()
	c := servertest.StartCluster(t, withOwnRoot(t))
	leader, away := c.Leader(), c.Follower()
	admin := httpAs(t, leader, leader.AdminToken)
	rotated := appendAndErase(t, leader)
	rotateKeys(admin)
	waiting := appendAndErase(t, leader)
	away.Stop()
	wantText(t, admin.want(http.StatusBadRequest, "POST", "keys/rotate", "{}").body, "member "+away.Name())
	wantCopies(admin, waiting, certificate.CopiesNotRotated)

	sure(leader.Cluster().RemoveMember(t.Context(), &lacunav1.RemoveMemberRequest{Name: away.Name(), Reason: "lost"}))
	c.Start("d")
	sure(leader.Cluster().AddMember(t.Context(), &lacunav1.AddMemberRequest{Name: "d", Addr: servertest.AddressOf("d")}))
	c.AwaitLevel()
	// The secrets that were drawn ahead went with the member, and a new leader uses none of them.
	sure(leader.Cluster().TransferLead(t.Context(), &lacunav1.TransferLeadRequest{Name: "d"}))
	later := appendAndErase(t, leader)
	rotateKeys(admin)
	wantCopies(admin, rotated, certificate.CopiesDead)
	wantCopies(admin, waiting, certificate.CopiesPartlyDead)
	wantCopies(admin, later, certificate.CopiesDead)
	wantText(t, admin.want(http.StatusOK, "GET", "keys", "").body, "the loss of a member")
}

func TestEachMembersRootCountsAndCanBeMoved(t *testing.T) {
	t.Parallel()
	c := servertest.StartCluster(t, withOwnRoot(t))
	leader, odd := c.Leader(), c.Follower()
	admin, oddAdmin := httpAs(t, leader, leader.AdminToken), httpAs(t, odd, odd.AdminToken)
	restart := func() {
		odd.Restart()
		c.AwaitLevel()
	}
	move := func(want string) {
		t.Helper()
		moved := sure(leader.Admin().MoveKeys(t.Context(), new(lacunav1.MoveKeysRequest)))
		if len(moved.GetMembers()) != 1 || moved.GetMembers()[0] != odd.Name() || moved.GetSeq() == 0 || (moved.GetRootLeft() == "") != (want == "") {
			t.Fatalf("the move gave %v", moved)
		}
		wantText(t, moved.GetRootLeft(), want)
	}

	// The member loses the tenant and fetches it again, so its first root is left behind.
	seq := sure(leader.Ledger().Append(t.Context(), batchOf(ledgertest.Fact("s", "y")))).GetReceipts()[0].GetSeq()
	c.AwaitLevel()
	odd.Stop()
	succeed(t, os.RemoveAll(odd.Dir.TenantDir("default")))
	succeed(t, os.RemoveAll(odd.Dir.KeysDir("default")))
	restart()
	erasure := eraseFact(admin, seq)
	rotateKeys(admin)
	wantCopies(admin, erasure, certificate.CopiesPartlyDead)

	for _, path := range sure(filepath.Glob(odd.Options.Config.Keys.Root + "/*")) {
		succeed(t, os.RemoveAll(path))
	}
	wantText(t, admin.want(http.StatusBadRequest, "POST", "keys/rotate", "{}").body, "member "+odd.Name())
	move("member " + odd.Name())

	// A lost root cannot wait for a member that is away.
	for _, path := range sure(filepath.Glob(odd.Options.Config.Keys.Root + "/*")) {
		succeed(t, os.RemoveAll(path))
	}
	for name, away := range c.Members {
		if away != leader && away != odd {
			away.Stop()
			wantText(t, admin.want(http.StatusBadRequest, "POST", "keys/move", "{}").body, "member "+name, "a new root is in use on "+odd.Name())
			away.Restart()
		}
	}
	c.AwaitLevel()

	odd.Options.Config.Keys.Root = ""
	restart()
	wantText(t, oddAdmin.want(http.StatusOK, "GET", "keys", "").body, "root_misplaced")
	erasure = appendAndErase(t, leader)
	move("")
	wantCopies(admin, erasure, certificate.CopiesRootInside)
	wantText(t, admin.want(http.StatusOK, "GET", "keys", "").body, "a member had its root key in its keys folder")
}

func TestAMovedMemberHoldsRotationsUpUntilItIsAdopted(t *testing.T) {
	t.Parallel()
	c := servertest.StartCluster(t, withOwnRoot(t))
	leader, moved := c.Leader(), c.Follower()
	admin := httpAs(t, leader, leader.AdminToken)
	moved.Stop()
	moved.Options.Data = keyringtest.Copy(t, moved.Options.Data)
	moved.Restart()
	c.AwaitLevel()
	wantText(t, admin.want(http.StatusBadRequest, "POST", "keys/rotate", "{}").body, "member "+moved.Name(), "adopt --moved")
	sure(moved.Admin().Adopt(t.Context(), &lacunav1.AdoptRequest{Moved: true}))
	rotateKeys(admin)
}
