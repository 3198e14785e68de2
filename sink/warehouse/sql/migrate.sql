{{/* These read the staged file only so that a fence stops them. */}}

{{define "convert columns" -}}
CREATE OR REPLACE TABLE {{.Table}} USING DELTA
{{- with .Rewrite.Partition}}
PARTITIONED BY ({{.}})
{{- end}}{{with .Rewrite.Cluster}}
CLUSTER BY ({{.}})
{{- end}}{{with .Rewrite.Comment}}
COMMENT {{.}}
{{- end}}
TBLPROPERTIES {{.Rewrite.Props}}
AS SELECT {{range $i, $c := .Rewrite.Columns}}{{comma $i}}{{.}}{{end}}
FROM {{.Table}} AS t
JOIN (SELECT count(*) AS n FROM {{.Staged}} AS b) AS s ON s.n >= 0
{{- end}}

{{/* A soft-delete table has one row for each key, so under a new key a live row, or else the last to be deleted, is the one to stay. */}}
{{define "remove superseded" -}}
MERGE INTO {{.Table}} AS t
USING (
  SELECT DISTINCT {{range .FormerKeys}}{{comma .K}}r.k{{.K}}{{end}}
  FROM (
    SELECT {{range .FormerKeys}}t.{{.Name}} AS k{{.K}}, {{end -}}
      row_number() OVER (PARTITION BY {{range .Keys}}{{comma .K}}t.{{.Name}}{{end}} ORDER BY {{.Live}} DESC, t.{{.OpTime}} DESC) AS place
    FROM {{.Table}} AS t
    WHERE {{range .Keys}}{{also .K}}t.{{.Name}} IS NOT NULL{{end}}
  ) AS r
  JOIN (SELECT count(*) AS n FROM {{.Staged}} AS b) AS b ON b.n >= 0
  WHERE r.place > 1
) AS s
ON {{range .FormerKeys}}{{also .K}}t.{{.Name}} <=> s.k{{.K}}{{end}} AND t.{{.Deleted}}
WHEN MATCHED THEN DELETE
{{- end}}
