package staging

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/lakesink/lakesink/internal/databricks"
)

// DefaultContainer is the container that is used when none is named.
const DefaultContainer = "lakesink-staging"

// Azure is a container of an ADLS Gen2 storage account. The warehouse reads it through an external location.
type Azure struct {
	Account   string
	Container string            // DefaultContainer unless set
	Key       databricks.Secret // the account's key; Entra signs in if it is empty
	Entra     databricks.Entra
	Endpoint  string // the Blob endpoint; https://<account>.blob.core.windows.net unless set

	RetryWait time.Duration // before a request's first retry; the SDK's own unless set
}

var (
	accountName   = regexp.MustCompile(`^[a-z0-9]{3,24}$`)
	containerName = regexp.MustCompile(`^[a-z0-9](-?[a-z0-9]){2,62}$`)
)

// Check returns every reason why the settings cannot reach a container.
func (a Azure) Check() error {
	var problems []error
	if !accountName.MatchString(a.Account) {
		problems = append(problems,
			errors.New("set staging.adls.account to the storage account's name: 3 to 24 lower-case letters and digits"))
	}
	if !containerName.MatchString(cmp.Or(a.Container, DefaultContainer)) {
		problems = append(problems, errors.New("staging.adls.container must be 3 to 63 lower-case letters, digits and single hyphens"))
	}
	if a.Endpoint != "" && !databricks.Private(a.Endpoint) {
		problems = append(problems, errors.New("staging.adls.endpoint must begin with https://"))
	}
	if a.Key != "" {
		if _, err := container.NewSharedKeyCredential(a.Account, string(a.Key)); err != nil {
			problems = append(problems, errors.New("staging.adls.key is not base64: copy it from the storage account's Access keys"))
		}
	} else if a.Entra.Check() != nil {
		problems = append(problems, errors.New("set staging.adls.key, or staging.adls.tenant.id, .client.id and .client.secret"))
	} else if a.Entra.LoginURL != "" && !databricks.Private(a.Entra.LoginURL) {
		problems = append(problems, errors.New("databricks.azure.login.url must begin with https://"))
	}
	return errors.Join(problems...)
}

// adls uses the Blob API, which sees the same files as the Data Lake API and stores one in a single request.
type adls struct {
	client *container.Client
	origin string // abfss://container@host
	root   string
}

func newContainer(cfg Config, workspace *databricks.Client) (Area, error) {
	a := cfg.Azure
	if err := a.Check(); err != nil {
		return nil, err
	}
	a.Container = cmp.Or(a.Container, DefaultContainer)
	endpoint, err := url.Parse(cmp.Or(a.Endpoint, "https://"+a.Account+".blob.core.windows.net"))
	if err != nil {
		return nil, fmt.Errorf("staging.adls.endpoint: %w", err)
	}
	client, err := a.connect(endpoint.JoinPath(a.Container).String(), workspace)
	if err != nil {
		return nil, err
	}
	// An endpoint in another of Azure's clouds changes the host that the warehouse reads from.
	_, suffix, _ := strings.Cut(endpoint.Hostname(), ".blob.")
	origin := fmt.Sprintf("abfss://%s@%s.dfs.%s", a.Container, a.Account, cmp.Or(suffix, "core.windows.net"))
	return &adls{client: client, origin: origin, root: cfg.Dir}, nil
}

func (a Azure) connect(address string, workspace *databricks.Client) (*container.Client, error) {
	options := &container.ClientOptions{ClientOptions: azcore.ClientOptions{
		Transport: sender{workspace.Transport()},
		Retry:     policy.RetryOptions{MaxRetries: 5, RetryDelay: a.RetryWait, TryTimeout: time.Hour},
	}}
	if a.Key == "" {
		options.InsecureAllowCredentialWithHTTP = true // Check allows HTTP only on this machine
		return container.NewClient(address, entraCredential{workspace.EntraTokens(a.Entra, "https://storage.azure.com/")}, options)
	}
	key, err := container.NewSharedKeyCredential(a.Account, string(a.Key))
	if err != nil {
		return nil, err
	}
	return container.NewClientWithSharedKeyCredential(address, key, options)
}

// sender gives each attempt at an upload a reader of its own. The SDK would rewind a shared one, which the transport
// can still be reading if the server answered early.
type sender struct{ transport http.RoundTripper }

// contentKey holds an upload's *io.SectionReader in its context.
type contentKey struct{}

func (s sender) Do(r *http.Request) (*http.Response, error) {
	if content, ok := r.Context().Value(contentKey{}).(*io.SectionReader); ok && r.ContentLength > 0 {
		r = r.Clone(r.Context())
		r.Body, r.GetBody = io.NopCloser(io.NewSectionReader(content, 0, content.Size())), nil
	}
	return s.transport.RoundTrip(r)
}

// entraCredential gives Azure's SDK tokens from the same code, proxy and certificates that serve the workspace.
type entraCredential struct{ tokens *databricks.Tokens }

func (c entraCredential) GetToken(ctx context.Context, _ policy.TokenRequestOptions) (azcore.AccessToken, error) {
	token, err := c.tokens.Get(ctx)
	if err != nil {
		return azcore.AccessToken{}, err
	}
	return azcore.AccessToken{Token: token.AccessToken, ExpiresOn: token.Expiry}, nil
}

func (a *adls) Put(ctx context.Context, name string, f *os.File) error {
	content, err := whole(f)
	if err != nil {
		return err
	}
	upload := func() error {
		body := streaming.NopCloser(io.NewSectionReader(content, 0, content.Size()))
		_, err := a.client.NewBlockBlobClient(under(a.root, name)).Upload(context.WithValue(ctx, contentKey{}, content), body, nil)
		return err
	}
	err = upload()
	if bloberror.HasCode(err, bloberror.ContainerNotFound) {
		if _, err := a.client.Create(ctx, nil); err != nil && !bloberror.HasCode(err, bloberror.ContainerAlreadyExists) {
			return storageError("create "+a.origin, err)
		}
		err = upload()
	}
	return storageError("upload "+a.Path(name), err)
}

func (a *adls) Delete(ctx context.Context, name string) error {
	_, err := a.client.NewBlobClient(under(a.root, name)).Delete(ctx, nil)
	if bloberror.HasCode(err, bloberror.BlobNotFound, bloberror.ContainerNotFound) {
		return nil
	}
	return storageError("delete "+a.Path(name), err)
}

func (a *adls) List(ctx context.Context, dir string) ([]string, error) {
	prefix := strings.TrimPrefix(under(a.root, dir)+"/", "/")
	pager := a.client.NewListBlobsHierarchyPager("/", &container.ListBlobsHierarchyOptions{Prefix: &prefix})
	var names []string
	for pager.More() {
		page, err := pager.NextPage(ctx)
		if bloberror.HasCode(err, bloberror.ContainerNotFound) {
			return nil, nil
		}
		if err != nil {
			return nil, storageError("list "+a.Path(dir), err)
		}
		for _, blob := range page.Segment.BlobItems {
			names = append(names, path.Base(*blob.Name))
		}
	}
	return names, nil
}

func (a *adls) Path(name string) string { return a.origin + "/" + under(a.root, name) }

// storageError classifies an error of Azure's SDK, whose own text is a dump of the whole exchange.
func storageError(op string, err error) error {
	if err == nil {
		return nil
	}
	if signIn, ok := errors.AsType[*databricks.Error](err); ok {
		return fmt.Errorf("%s: %w", op, signIn)
	}
	reply, ok := errors.AsType[*azcore.ResponseError](err)
	if !ok {
		return databricks.NetworkError(op, err)
	}
	e := &databricks.Error{
		Kind:    databricks.KindOfStatus(reply.StatusCode),
		Op:      op,
		Status:  reply.StatusCode,
		Code:    reply.ErrorCode,
		Message: fmt.Sprintf("HTTP %d %s", reply.StatusCode, cmp.Or(reply.ErrorCode, http.StatusText(reply.StatusCode))),
	}
	switch {
	case bloberror.HasCode(err, bloberror.ContainerBeingDeleted):
		e.Kind = databricks.Transient
	case reply.StatusCode == http.StatusUnauthorized || reply.StatusCode == http.StatusForbidden:
		e.Hint = "check staging.adls.key, or give the service principal the role Storage Blob Data Contributor, " +
			"and check that the account's firewall lets this machine in"
	}
	return e
}
