package databricks

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// Query history shows <REDACTED> for a statement's text, except to account admins and the group databricks_pii_access.
// See https://github.com/datahub-project/datahub/pull/19351. So a statement that may have to be found again has a tag too.
const (
	tagKey     = "lakesink"
	hiddenText = "<REDACTED>"
)

type queryTag struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

func tagOf(signature string) queryTag {
	return queryTag{tagKey, fmt.Sprintf("%.16x", sha256.Sum256([]byte(signature)))}
}

// Tagged returns a client whose statements CancelMatching finds by the signature, even where their text is hidden.
func (c *Client) Tagged(signature string) *Client {
	tagged := *c
	tagged.warehouse.tags = []queryTag{tagOf(signature)}
	return &tagged
}

type historyEntry struct {
	ID   string     `json:"query_id"`
	Text string     `json:"query_text"`
	Tags []queryTag `json:"query_tags"`
}

// anonymous reports whether the entry does not show whose it is.
func (e historyEntry) anonymous() bool {
	return strings.EqualFold(e.Text, hiddenText) && !slices.ContainsFunc(e.Tags, func(t queryTag) bool { return t.Key == tagKey })
}

// CancelMatching cancels the warehouse's queued and running statements that have the signature in their text or as their tag,
// and waits briefly for each to end. It waits out those of this principal that show neither a text nor a tag.
//
// It finds them in query history, which can lag, so a nil error does not prove that none is left.
func (c *Client) CancelMatching(ctx context.Context, signature string) error {
	if signature == "" {
		return &Error{Kind: Refused, Op: "cancel statements", Message: "an empty text would match them all"}
	}
	entries, err := c.unfinished(ctx)
	if err != nil {
		return err
	}
	for _, e := range entries {
		s := &statement{ID: e.ID}
		if (strings.Contains(e.Text, signature) || slices.Contains(e.Tags, tagOf(signature))) && !c.warehouse.cancel(ctx, s).ended() {
			err = &Error{Kind: Transient, Op: s.op(), Message: "has not ended since it was cancelled"}
		}
	}
	for _, e := range entries {
		if err == nil && e.anonymous() {
			err = c.waitOut(ctx, &statement{ID: e.ID})
		}
	}
	return err
}

func (c *Client) unfinished(ctx context.Context) (entries []historyEntry, _ error) {
	type page struct {
		paged
		Queries []historyEntry `json:"res"`
	}
	// Queued comes first, so that one that starts between the two listings is in the second.
	for _, status := range []string{"QUEUED", "RUNNING"} {
		query := url.Values{"filter_by.statuses": {status}, "filter_by.warehouse_ids": {c.rest.cfg.Warehouse}, "max_results": {"999"}}
		err := pages(ctx, c.rest, "read query history", "/api/2.0/sql/history/queries", query, func(p page) {
			entries = append(entries, p.Queries...)
		})
		if err != nil {
			return nil, err
		}
	}
	return entries, nil
}

// waitOut returns once a statement has ended, or at once if it is not ours: only its sender may ask for its state.
func (c *Client) waitOut(ctx context.Context, s *statement) error {
	err := c.rest.call(ctx, get(s.op(), s.path()), s)
	if NotFound(err) || errorIn(err).Status == http.StatusForbidden || errorIn(err).Status == http.StatusBadRequest {
		return nil
	}
	if err != nil || s.ended() {
		return err
	}
	c.rest.log.WarnContext(ctx, "waiting for a statement that may be an earlier write, as query history hides its text and shows no tag; "+
		"to avoid this, add the principal to the group databricks_pii_access", "statement", s.ID)
	if _, err := c.warehouse.await(ctx, s); err != nil {
		return &Error{Kind: Transient, Op: s.op(), Message: "may be an earlier write, and has not ended", Err: err}
	}
	return nil
}
