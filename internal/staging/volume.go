package staging

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"sync"
	"sync/atomic"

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

// volume is a directory whose volume is created, if it is the default one, when it is found missing.
type volume struct {
	directory
	catalog  databricks.Catalog
	name     databricks.Name
	creating sync.Mutex  // tables that start together need send only one CREATE SCHEMA
	found    atomic.Bool // no upload has failed since the volume was last seen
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
	for mayRetry := true; ; mayRetry = false {
		if err := v.ensure(ctx); err != nil {
			return err
		}
		err := v.directory.Put(ctx, name, f)
		if err != nil {
			v.found.Store(false)
		}
		if !mayRetry || !databricks.NotFound(err) {
			return err
		}
	}
}

// ensure comes before an upload, whose own 404 may never arrive: a proxy that is still sending the file drops the connection.
func (v *volume) ensure(ctx context.Context) error {
	v.creating.Lock()
	defer v.creating.Unlock()
	if v.found.Load() {
		return nil
	}
	exists, err := v.catalog.VolumeExists(ctx, v.name)
	switch {
	case exists, databricks.KindOf(err) == databricks.Refused: // the upload may be allowed where the look is not
		err = nil
	case err != nil:
	case v.name == DefaultVolume(v.name.Catalog):
		err = v.catalog.EnsureVolume(ctx, v.name)
	default:
		err = &databricks.Error{Kind: databricks.Refused, Op: "look up volume " + v.name.String(), Message: "it does not exist",
			Hint: fmt.Sprintf("create the volume %s, or change staging.volume", v.name)}
	}
	v.found.Store(err == nil)
	return err
}
