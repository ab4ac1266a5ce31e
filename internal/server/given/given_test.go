package given

import (
	"regexp"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// telling matches the text fields that may hold content or a name. Any field of bytes may.
var telling = regexp.MustCompile(`name|subject|actor|spelling|text|data|content|payload|view|projection|reason|containing|value|person|people`)

// counted lists, for each carrier, the fields at or below it that its function accounts for.
var counted = map[protoreflect.FullName][]protoreflect.Name{
	"lacuna.v1.Entry":                {"payload", "view", "projection", "signature", "remainder", "subjects", "actor"},
	"lacuna.v1.DownloadResponse":     {"salt", "data"},
	"lacuna.v1.DiscloseResponse":     {"data"},
	"lacuna.v1.Hold":                 {"subject", "subjects", "reason"},
	"lacuna.v1.WaitingRequest":       {"reason", "erasure"},
	"lacuna.v1.Total":                {"name"},
	"lacuna.v1.Erasure":              {"reason"},
	"lacuna.v1.RetentionRule":        {"reason"},
	"lacuna.v1.Decision":             {"reason"},
	"lacuna.v1.ReadResponse":         {"other_spellings"},
	"lacuna.v1.ExportFactsResponse":  {"other_spellings"},
	"lacuna.v1.ListAccessesResponse": {"other_spellings"},
}

const (
	ofTheChain = "it is made of entries and their hashes"
	ofAStream  = "it is the name of a stream, which auditors see too"
	ofTheOwner = "the caller has just sent that content"
	permanent  = "it is permanent, or the daemon's own, and never a person's data"
)

// unlogged says why a field needs no line in the access log.
var unlogged = map[protoreflect.FullName]string{
	"lacuna.v1.GetCheckpointResponse.checkpoint": ofTheChain,
	"lacuna.v1.ReadEntriesResponse.entries":      ofTheChain,
	"lacuna.v1.ReadShreddingsResponse.entries":   ofTheChain,
	"lacuna.v1.ProveResponse.proof":              ofTheChain,
	"lacuna.v1.ProveConsistencyResponse.hashes":  ofTheChain,
	"lacuna.v1.ReadTileResponse.data":            ofTheChain,
	"lacuna.v1.GetCertificateResponse.data":      ofTheChain,
	"lacuna.v1.Entry.hash":                       ofTheChain,
	"lacuna.v1.Survivor.claim":                   ofTheChain,

	"lacuna.v1.Entry.stream_name":   ofAStream,
	"lacuna.v1.Hold.streams":        ofAStream,
	"lacuna.v1.MatchingStream.name": ofAStream,

	"lacuna.v1.AppendResponse.receipts": ofTheOwner,
	"lacuna.v1.UploadResponse.claim":    ofTheOwner,
	"lacuna.v1.UploadResponse.salt":     ofTheOwner,

	"lacuna.v1.ClusterMember.name":                  permanent,
	"lacuna.v1.RemovedMember.name":                  permanent,
	"lacuna.v1.RemovedMember.reason":                permanent,
	"lacuna.v1.Entry.labels":                        permanent,
	"lacuna.v1.Failure.details":                     permanent,
	"lacuna.v1.Question.name":                       permanent,
	"lacuna.v1.Consumer.name":                       permanent,
	"lacuna.v1.GetStatusResponse.ledger_id":         permanent,
	"lacuna.v1.GetStatusResponse.unwritable_reason": permanent,
	"lacuna.v1.WitnessStatus.name":                  permanent,
	"lacuna.v1.SnapshotStore.data":                  permanent,
	"lacuna.v1.Token.name":                          permanent,
	"lacuna.v1.Tenant.name":                         permanent,
}

// A method is logged if a carrier's function accounts for each such field of its response, since admission searches every response.
func TestEveryMethodThatCanGiveContentOrANameIsLogged(t *testing.T) {
	seen := map[protoreflect.FullName]bool{}
	var walk func(method protoreflect.MethodDescriptor, message protoreflect.MessageDescriptor)
	walk = func(method protoreflect.MethodDescriptor, message protoreflect.MessageDescriptor) {
		for i := range message.Fields().Len() {
			field := message.Fields().Get(i)
			seen[field.FullName()] = true
			switch {
			case slices.Contains(counted[message.FullName()], field.Name()):
				if carriers()[message.FullName()] == nil || !CanBeIn(method.Output()) || method.Input().Fields().ByName("tenant") == nil && method.Name() != "Pipe" {
					t.Errorf("%s gives %s, and is not logged", method.FullName(), field.FullName())
				}
			case unlogged[field.FullName()] != "":
			case field.Message() != nil:
				// What is in the chain is permanent, and holds no content.
				if field.Message().ParentFile().Package() != "lacuna.entry.v1" {
					walk(method, field.Message())
				}
			case field.Kind() == protoreflect.BytesKind || field.Kind() == protoreflect.StringKind && telling.MatchString(string(field.Name())):
				t.Errorf("%s can give %s: count that in a carrier, or say in this test why it needs no line", method.FullName(), field.FullName())
			}
		}
	}
	protoregistry.GlobalFiles.RangeFilesByPackage("lacuna.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			methods := file.Services().Get(i).Methods()
			for j := range methods.Len() {
				walk(methods.Get(j), methods.Get(j).Output())
			}
		}
		return true
	})
	for field := range unlogged {
		if !seen[field] {
			t.Errorf("%s is excused, and no method gives it", field)
		}
	}
}

// An answer from the access log counts on it that a member which does not lead gives nothing.
func TestOnlyALeaderGivesContentOrNames(t *testing.T) {
	protoregistry.GlobalFiles.RangeFilesByPackage("lacuna.v1", func(file protoreflect.FileDescriptor) bool {
		for s := range file.Services().Len() {
			methods := file.Services().Get(s).Methods()
			for m := range methods.Len() {
				method := methods.Get(m)
				if proto.GetExtension(method.Options(), lacunav1.E_OnEachMember).(bool) && CanBeIn(method.Output()) {
					t.Errorf("each member answers %s", method.FullName())
				}
			}
		}
		return true
	})
}
