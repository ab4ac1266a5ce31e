// Package entryv1 is the generated code of the entry format, apart from the API
// so that a verifier needs no gRPC. Package chain has the canonical encoding.
package entryv1
