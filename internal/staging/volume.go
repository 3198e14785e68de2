package staging

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"sync"

	"github.com/lakesink/lakesink/internal/databricks"
)

// DefaultVolume returns the volume that is used, and created, when none is named.
func DefaultVolume(catalog string) databricks.Name {
	return databricks.Name{Catalog: catalog, Schema: "lakesink_staging", Table: "files"}
}

// CheckVolume returns an error if files cannot be staged in a volume of this name.
func CheckVolume(name databricks.Name) error {
	if databricks.InHiveMetastore(name.Catalog) {
		return errors.New("hive_metastore has no volumes: name one of another catalog in staging.volume, or set staging to dbfs or none")
	}
	if err := name.Check(); err != nil {
		return err
	}
	return CheckDir(name.String())
}

type volume struct {
	client   *databricks.Client
	name     databricks.Name
	root     string
	ours     bool       // it is the default one, so it may be created
	creating sync.Mutex // tables that start together need send only one CREATE SCHEMA
}

func newVolume(cfg Config, client *databricks.Client) (Area, error) {
	name := cfg.Volume
	if name == (databricks.Name{}) {
		name = DefaultVolume(cfg.Catalog)
	}
	if err := CheckVolume(name); err != nil {
		return nil, fmt.Errorf("the staging volume: %w", err)
	}
	root := path.Join("/Volumes", strings.ToLower(path.Join(name.Catalog, name.Schema, name.Table)), cfg.Dir)
	return &volume{client: client, name: name, root: root, ours: name == DefaultVolume(name.Catalog)}, nil
}

func (v *volume) Put(ctx context.Context, name string, f *os.File) error {
	content, err := whole(f)
	if err != nil {
		return err
	}
	err = v.client.Volumes.Put(ctx, v.Path(name), content)
	if !databricks.NotFound(err) {
		return err
	}
	if !v.ours {
		return fmt.Errorf("%w; create the volume %s, or change staging.volume", err, v.name)
	}
	if err := v.create(ctx); err != nil {
		return err
	}
	return v.client.Volumes.Put(ctx, v.Path(name), content)
}

func (v *volume) create(ctx context.Context) error {
	v.creating.Lock()
	defer v.creating.Unlock()
	return v.client.Catalog.EnsureVolume(ctx, v.name)
}

func (v *volume) Delete(ctx context.Context, name string) error {
	return v.client.Volumes.Delete(ctx, v.Path(name))
}

func (v *volume) List(ctx context.Context, dir string) ([]string, error) {
	return v.client.Volumes.List(ctx, v.Path(dir))
}

func (v *volume) Path(name string) string { return under(v.root, name) }
