package batch

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/internal/policy"
	"github.com/lakesink/lakesink/schema"
)

// Upgrade brings a table up to a Part, in the order of its fields. The properties which say that this has been done are set
// last, so that what a failure leaves undone is done again.
type Upgrade struct {
	Before      DDL
	Conversions []Conversion // in one commit
	Fills       []Fill
	// FormerKey is set in soft-delete mode when the key changes. Of the rows that share the new one, those that are deleted give way.
	FormerKey []string
	// Constraints gives back what the steps before it have taken. They only inform, so this may fail.
	Constraints DDL
	After       []DDL
}

// Fill gives a column its value in the live rows from before it was added.
type Fill struct {
	Column    Column
	Value     schema.Cell
	From      string // a column to copy, in all rows, in place of a value
	Overwrite bool   // rows that are not NULL get it too: they hold what an earlier column of that name left
}

// upgrader plans an Upgrade.
type upgrader struct {
	Upgrade
	part   *Part
	table  *catalog.Table // with its columns' new names
	stored *sourceSchema
}

// Upgrade returns what a table needs before it can take the part's rows. It fails if the settings do not allow that.
func (p *Part) Upgrade(table *catalog.Table) (Upgrade, error) {
	u := &upgrader{Upgrade: Upgrade{Before: DDL{Set: p.identity(table)}}, part: p, table: table, stored: storedSchema(table)}
	topic := p.Topic
	if !topic.Repair && table.Property(catalog.PropOrphaned) != "" {
		u.Before.Unset = []string{catalog.PropOrphaned}
	}
	isNews := !topic.Repair && p.schema.revision() > u.stored.revision()
	if isNews {
		u.Fills = p.work.fills
		u.rename()
	}
	for _, c := range p.Rows.Layout.all(topic.Topic) {
		if err := u.upgradeColumn(c); err != nil {
			return Upgrade{}, err
		}
	}
	u.keepConstraints(table)
	if isNews {
		u.rekey()
	}
	if !topic.Repair && topic.Mode == policy.SoftDelete && (u.stored == nil || table.Property(catalog.PropMode) != string(topic.Mode)) {
		u.Before.NullToFalse = topic.Columns.Deleted
	}
	if b := &u.Before; b.NullToFalse == "" && len(b.Rename)+len(b.Relax)+len(u.Conversions)+len(u.Fills)+len(u.FormerKey) == 0 {
		maps.Copy(b.Set, p.upgraded(table))
	} else {
		u.After = append(u.After, DDL{Set: p.upgraded(table)})
	}
	if cluster := clusterProperty(topic.ClusterBy); topic.ClusterBy != nil && table.Property(catalog.PropCluster) != cluster {
		u.After = append(u.After, u.cluster(topic.ClusterBy), DDL{Set: map[string]string{catalog.PropCluster: cluster}})
	}
	return u.Upgrade, nil
}

func (u *upgrader) rename() {
	for _, to := range dueRenames(u.table, u.part.work.renames) {
		if !strings.EqualFold(to.From, to.To) { // Delta refuses that, as the name is taken; see upgradeColumn
			u.Before.Rename, u.table = append(u.Before.Rename, to), withRenames(u.table, to)
		}
	}
	if len(u.Before.Rename) > 0 && !hasFeature(u.table, featureMapping) {
		u.Before.Set[featureMapping] = "name"
	}
}

// upgradeColumn adds what it takes for the table to have a column.
func (u *upgrader) upgradeColumn(c Column) error {
	p, table, d := u.part, u.table, &u.Before
	topic, features := p.Topic, featuresOf(c)
	stored, storedType, ok := storedColumn(table, c.Name)
	cause := p.work.retypes[strings.ToLower(c.Name)]
	recased := stored.Name != c.Name && slices.ContainsFunc(p.work.renames, func(to Rename) bool { return to.To == c.Name })
	retyped := cause != 0 && !sameType(stored.Type, c.Type) && !schema.Widens(stored.Type, c.Type)
	switch {
	case !ok && !topic.Evolve:
		return unresolvedColumn(p.Table, c.Name)
	case !ok:
		d.Add = append(d.Add, Column{Name: c.Name, Type: c.Type})
	case (recased || retyped) && topic.mayRewrite(table):
		u.Conversions = append(u.Conversions, Conversion{From: stored, To: Column{Name: c.Name, Type: c.Type}, cause: cause})
	case stored.Type.Equal(c.Type), cause != 0 && sameType(stored.Type, c.Type), schema.Widens(c.Type, stored.Type):
		return nil
	case IsModeColumn(topic.Topic, c.Name):
		return fmt.Errorf("column %s is %s, but %s mode needs it as %s; choose another name with its column.name setting",
			c.Name, storedType, topic.Mode, c.Type)
	case schema.Widens(stored.Type, c.Type) && topic.mayWiden(table):
		features[featureWidening] = "true"
		d.Widen = append(d.Widen, Column{Name: stored.Name, Type: c.Type})
	default:
		return WithKind(fmt.Errorf("column %s is now %s, not %s", c.Name, storedType, c.Type), ErrStale)
	}
	for key, value := range features {
		if hasFeature(table, key) {
			continue
		}
		if !topic.mayEnableFeatures(table) {
			return fmt.Errorf("column %s (%s) needs the Delta feature %s, which older readers cannot read. "+
				"Set table.features.allow=true, or give the column another name or type", c.Name, c.Type, key)
		}
		d.Set[key] = value
	}
	return nil
}

// keepConstraints is for a rewrite, which loses them all, and for a rename, for which Databricks drops a primary key.
func (u *upgrader) keepConstraints(before *catalog.Table) {
	rewritten := len(u.Conversions) > 0
	if rewritten || !slices.Equal(before.PrimaryKey, u.table.PrimaryKey) {
		u.Constraints.DropKey, u.Constraints.PrimaryKey = len(u.table.PrimaryKey) > 0 && !rewritten, u.table.PrimaryKey
	}
	for _, c := range u.table.Columns {
		if rewritten && !c.Nullable {
			u.Constraints.Require = append(u.Constraints.Require, c.Name)
		}
	}
}

// rekey follows a change of key. In a table that we made, the constraints and the clustering are the old key's.
func (u *upgrader) rekey() {
	p, layout := u.part, u.part.Rows.Layout
	if u.stored == nil || len(u.stored.Key) == 0 && !u.stored.Keyless {
		return
	}
	was, now := u.stored.Key, p.schema.Key
	for _, to := range p.work.renames {
		was = renamed(was, to)
	}
	was = slices.DeleteFunc(slices.Clone(was), func(name string) bool { return !hasColumn(u.table, name) })
	left := without(was, now)
	if len(left)+len(without(now, was)) == 0 {
		return
	}
	if p.Topic.Mode == policy.SoftDelete && !layout.Keyless && (len(left) > 0 || u.stored.Keyless) {
		u.FormerKey = was
		if u.stored.Keyless {
			u.FormerKey = KeylessColumns(p.Topic.Topic)[:3]
		}
	}
	if !u.table.Is(catalog.PropCreated) {
		return
	}
	u.Before.Relax, u.Constraints.Require = left, without(u.Constraints.Require, left)
	if p.Topic.Mode != policy.History { // whose primary key is the record's place
		u.Before.DropKey, u.Constraints.DropKey, u.Constraints.PrimaryKey = len(u.table.PrimaryKey) > 0, false, nil
		if p.keyRequired && !p.Marks.Has(mark.Key) {
			u.Constraints.Require, u.Constraints.PrimaryKey = append(without(u.Constraints.Require, now), now...), now
		}
	}
	if cluster := p.clusterColumns(); p.Topic.ClusterBy == nil && len(cluster) > 0 {
		u.After = append(u.After, u.cluster(cluster))
	}
}

// cluster returns the DDL that clusters the table once it has the part's columns, with the statistics that this needs.
func (u *upgrader) cluster(by []string) DDL {
	var columns []schema.Field
	for _, c := range u.table.Columns {
		stored, _, _ := storedColumn(u.table, c.Name)
		if i := slices.IndexFunc(u.Conversions, func(to Conversion) bool { return to.From.Name == c.Name }); i >= 0 {
			stored = u.Conversions[i].To
		}
		columns = append(columns, schema.Field{Name: stored.Name, Type: stored.Type})
	}
	for _, c := range u.Before.Add {
		columns = append(columns, schema.Field{Name: c.Name, Type: c.Type})
	}
	properties := map[string]string{}
	maps.Copy(properties, u.table.Properties)
	maps.Copy(properties, u.Before.Set)
	if len(u.Before.Rename)+len(u.Conversions) > 0 { // the list follows those, so what was read may name columns that are gone
		gone := func(item string) bool {
			return !slices.ContainsFunc(columns, func(c schema.Field) bool {
				return catalog.Lists(item, c.Name) && catalog.HasStats(c.Type.Kind)
			})
		}
		properties[catalog.PropStats] = strings.Join(slices.DeleteFunc(catalog.StatsList(properties[catalog.PropStats]), gone), ", ")
	}
	return DDL{Set: catalog.StatsFor(columns, properties, by), ClusterBy: by}
}

func hasColumn(table *catalog.Table, name string) bool {
	_, ok := table.Column(name)
	return ok
}
