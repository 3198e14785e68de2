{{/*
Closes the versions from before the batch, and adds those that the table does not have yet.
A key's new versions begin no earlier than its stored ones end (past.reach), whatever the source's clock said.
After a rewind, a version that is there already may be one that this batch goes on to end.
*/}}
{{define "merge versions" -}}
MERGE INTO {{.Table}} AS t
USING (
  SELECT b.act
  {{- range .Columns}}
    {{- if .Gaps -}}
      , CASE WHEN b.f{{.N}} IS NULL THEN {{.Staged}}{{if $.Carries}} WHEN o.found IS NOT NULL THEN o.v{{.N}}{{end}} ELSE own.v{{.N}} END AS c{{.N}}
    {{- else -}}
      , {{.Staged}} AS c{{.N}}
    {{- end}}
  {{- end -}}
    , greatest(timestamp_micros(b.began), past.reach) AS began
    {{- ""}}, CASE WHEN b.ended IS NOT NULL THEN greatest(timestamp_micros(b.ended), past.reach) END AS ended, b.part, b.pos
  FROM {{.Staged}} AS b
  LEFT JOIN {{template "past" .}} AS past ON {{range .Keys}}{{also .K}}past.k{{.K}} {{.Equals}} {{.Staged}}{{end}}
  {{- if .WithGaps}}
  LEFT JOIN {{template "stored rows" .}} AS own ON {{range .Keys}}{{also .K}}own.k{{.K}} {{.Equals}} {{.Staged}}{{end}}
  {{- end}}{{template "join origin" .}}{{template "one piece" .}}
) AS s
ON {{template "same key" .}} AND ((s.act = 1 AND {{.Current}}) OR (s.act = 0 AND {{template "same record" .}}))
WHEN MATCHED AND s.act = 1 THEN UPDATE SET {{.ValidTo}} = {{if .EndAt}}greatest({{.EndAt}}, t.{{.ValidFrom}}){{else}}s.began{{end}}
{{- if .Upserts}}
WHEN MATCHED AND t.{{.ValidTo}} IS NULL AND s.ended IS NOT NULL THEN UPDATE SET {{.ValidTo}} = greatest(s.ended, t.{{.ValidFrom}})
WHEN NOT MATCHED AND s.act = 0 THEN INSERT ({{template "names" .}}, {{.ValidFrom}}, {{.ValidTo}}, {{.TopicIDColumn}}, {{.Partition}}, {{.Offset}})
  {{- " "}}VALUES ({{template "values" .}}, s.began, s.ended, {{.TopicID}}, s.part, s.pos)
{{- end}}
{{- if .Clears}}
{{template "end the rest" .}}
{{- end}}
{{- end}}

{{define "past" -}}
(SELECT {{range .Keys}}t.{{.Name}} AS k{{.K}}, {{end}}max(coalesce(t.{{.ValidTo}}, t.{{.ValidFrom}})) AS reach FROM {{.Table}} AS t
{{- " "}}WHERE {{with .Bounds}}{{.}} AND {{end}}{{.BeforeBatch}} GROUP BY {{range .Keys}}{{comma .K}}t.{{.Name}}{{end}})
{{- end}}
