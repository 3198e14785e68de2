{{/*
A table without a key, in any mode but append. The staged rows add copies, or end stored ones (act 1), which are taken oldest first.
Rows that have the stamp show that this has been done. A mirror keeps no ended row, so there the next copy gets it (act 3).
Rows from when the table had a key have no place, so a MERGE cannot tell equal ones apart. The first ends them all, and those that
should stay are added again, with places that no record has.
*/}}
{{define "merge copies" -}}
MERGE INTO {{.Table}} AS t
USING (
  SELECT b.act{{range .Columns}}, {{.Staged}} AS c{{.N}}{{end}}, {{.TopicID}} AS topic, b.part, b.pos
    {{- if ne .Mode "mirror"}}, timestamp_micros(b.began) AS began{{end}}{{if eq .Mode "history"}}, timestamp_micros(b.ended) AS ended{{end}}
  FROM {{.Staged}} AS b
  WHERE b.act <> 1{{with .Piece}} AND {{.}}{{end}}
{{- if ne .Rows .Upserts}}
  UNION ALL
  SELECT CASE WHEN o.nth <= o.n THEN 1 WHEN o.pos IS NULL THEN 0 ELSE 3 END{{range .Columns}}, o.c{{.N}}{{end}}, o.topic, o.part,
    CASE WHEN o.nth <= o.n THEN o.pos ELSE coalesce(o.pos, -o.nth) END
    {{- if ne .Mode "mirror"}}, r.began{{end}}{{if eq .Mode "history"}}, NULL{{end}}
  FROM {{template "stored copies" .}} AS o
  {{- if ne .Mode "mirror"}}
  JOIN (
    SELECT {{range .Keys}}{{.Staged}} AS c{{.N}}, {{end}}timestamp_micros(b.began) AS began,
      row_number() OVER (PARTITION BY {{range .Keys}}{{comma .K}}b.c{{.N}}{{end}} ORDER BY b.began) AS nth
    FROM {{.Staged}} AS b
    WHERE b.act = 1
  ) AS r ON r.nth = CASE WHEN o.pos IS NULL THEN 1 ELSE o.nth END{{range .Keys}} AND r.c{{.N}} {{.Equals}} o.c{{.N}}{{end}}
  {{- end}}
  WHERE o.live AND o.done = 0 AND CASE WHEN o.pos IS NULL THEN o.nth = 1 OR o.nth > o.n ELSE o.nth <= o.n + 1 END
{{- end}}
) AS s
ON {{template "same key" .}} AND t.{{.TopicIDColumn}} <=> s.topic AND t.{{.Partition}} <=> s.part AND t.{{.Offset}} <=> s.pos
{{- if eq .Mode "mirror"}}
WHEN MATCHED AND s.act = 1 THEN DELETE
WHEN MATCHED AND s.act = 3 THEN UPDATE SET {{.StampColumn}} = {{.Stamp}}
{{- else}}
WHEN MATCHED AND s.act = 1 AND {{.Live}} THEN UPDATE SET {{.StampColumn}} = {{.Stamp}},
  {{- if eq .Mode "history"}} {{.ValidTo}} = greatest(s.began, t.{{.ValidFrom}}){{else}} {{template "set deleted" .}}{{end}}
{{- end}}
WHEN NOT MATCHED AND s.act IN (0, 2) THEN INSERT ({{template "row names" .}}{{if eq .Mode "history"}}, {{.ValidFrom}}, {{.ValidTo}}{{end -}}
  , {{.TopicIDColumn}}, {{.Partition}}, {{.Offset}}, {{.StampColumn}})
  {{- " "}}VALUES ({{template "row values" .}}{{if eq .Mode "history"}}, s.began, s.ended{{end}}, s.topic, s.part, s.pos, {{.Stamp}})
{{- if .Clears}}
{{template "end the rest" .}}
{{- end}}
{{- end}}

{{/* The stored rows of which the part ends n copies. */}}
{{define "stored copies" -}}
(
    SELECT {{range .Columns}}t.{{.Name}} AS c{{.N}}, {{end}}t.{{.TopicIDColumn}} AS topic, t.{{.Partition}} AS part, t.{{.Offset}} AS pos,
      s.n, {{or .Live "true"}} AS live,
      row_number() OVER (PARTITION BY {{template "all values" .}}{{with .Live}}, {{.}}{{end}} ORDER BY t.{{.Offset}} NULLS FIRST, t.{{.Partition}}) AS nth,
      max(CASE WHEN t.{{.StampColumn}} = {{.Stamp}} THEN 1 ELSE 0 END) OVER (PARTITION BY {{template "all values" .}}) AS done
    FROM {{.Table}} AS t
    JOIN (
      SELECT {{range .Keys}}{{.Staged}} AS c{{.N}}, {{end}}count(*) AS n
      FROM {{.Staged}} AS b
      WHERE b.act = 1{{with .Piece}} AND {{.}}{{end}}
      GROUP BY {{range .Keys}}{{comma .K}}b.c{{.N}}{{end}}
    ) AS s ON {{template "same key" .}}
  )
{{- end}}

{{define "all values"}}{{range .Keys}}{{comma .K}}t.{{.Name}}{{end}}{{end}}
