package staging

import (
	"cmp"
	"context"
	"os"

	"github.com/lakesink/lakesink/internal/databricks"
)

type dbfs struct {
	client *databricks.Client
	root   string
}

func newDBFS(cfg Config, client *databricks.Client) Area {
	return &dbfs{client: client, root: "/" + cmp.Or(cfg.Dir, "lakesink")}
}

func (d *dbfs) Put(ctx context.Context, name string, f *os.File) error {
	content, err := whole(f)
	if err != nil {
		return err
	}
	return d.client.DBFS.Put(ctx, under(d.root, name), content)
}

func (d *dbfs) Delete(ctx context.Context, name string) error {
	return d.client.DBFS.Delete(ctx, under(d.root, name))
}

func (d *dbfs) List(ctx context.Context, dir string) ([]string, error) {
	return d.client.DBFS.List(ctx, under(d.root, dir))
}

func (d *dbfs) Path(name string) string { return "dbfs:" + under(d.root, name) }
