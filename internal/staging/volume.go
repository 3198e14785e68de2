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

// volume is a directory whose volume is created, if it is the default one, when an upload finds it missing.
type volume struct {
	directory
	catalog  databricks.Catalog
	name     databricks.Name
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
	return &volume{directory: directory{files: client.Volumes, root: root}, catalog: client.Catalog, name: name}, nil
}

func (v *volume) Put(ctx context.Context, name string, f *os.File) error {
	err := v.directory.Put(ctx, name, f)
	if !databricks.NotFound(err) {
		return err
	}
	if v.name != DefaultVolume(v.name.Catalog) {
		return fmt.Errorf("%w; create the volume %s, or change staging.volume", err, v.name)
	}
	if err := v.create(ctx); err != nil {
		return err
	}
	return v.directory.Put(ctx, name, f)
}

func (v *volume) create(ctx context.Context) error {
	v.creating.Lock()
	defer v.creating.Unlock()
	return v.catalog.EnsureVolume(ctx, v.name)
}
