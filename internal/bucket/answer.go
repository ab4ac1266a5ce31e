package bucket

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// maxPeek is how much of an answer is read to tell whose it is.
const maxPeek = 16 << 10

// onlyS3 turns an answer that no S3 service gives into a refusal. Left to itself,
// the client library takes any 404 for a missing object, and any page for an empty
// listing. A proxy or web server that stands in for the service gives both.
type onlyS3 struct{ next http.RoundTripper }

func (t onlyS3) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	var want string
	switch ok := resp.StatusCode == http.StatusOK; {
	case resp.StatusCode == http.StatusNotFound:
		want = "Error"
	case ok && req.URL.Query().Has("list-type"):
		want = "ListBucketResult"
	case ok && req.Method == http.MethodDelete:
		return refusal(resp) // S3 answers 204
	default:
		return resp, nil
	}
	start, err := io.ReadAll(io.LimitReader(resp.Body, maxPeek))
	if err != nil {
		return nil, errors.Join(err, resp.Body.Close())
	}
	if rootElement(start) != want {
		return refusal(resp)
	}
	resp.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), resp.Body), resp.Body}
	return resp, nil
}

// rootElement returns the name of an XML document's first element, or "".
func rootElement(document []byte) string {
	decoder := xml.NewDecoder(bytes.NewReader(document))
	for {
		token, err := decoder.Token()
		if err != nil {
			return ""
		}
		if element, ok := token.(xml.StartElement); ok {
			return element.Name.Local
		}
	}
}

// refusal replaces an answer with an S3 error that the library passes on, and does not try again after.
func refusal(resp *http.Response) (*http.Response, error) {
	if err := resp.Body.Close(); err != nil {
		return nil, err
	}
	body := fmt.Sprintf("<Error><Code>NotS3</Code><Message>%v (HTTP %d)</Message></Error>", errNotS3, resp.StatusCode)
	return &http.Response{
		StatusCode: http.StatusMisdirectedRequest, Header: http.Header{}, Request: resp.Request,
		Body: io.NopCloser(strings.NewReader(body)), ContentLength: int64(len(body)),
	}, nil
}

var errNotS3 = errors.New("the answer did not come from an S3 service; check the endpoint, and any proxy before it")
