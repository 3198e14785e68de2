{{/* The keys in the part itself and in the snapshot's key files. Reading the part's own file is what lets a fence stop a sweep. */}}
{{define "snapshot keys" -}}
(
  SELECT DISTINCT 1 AS found{{range .Keys}}, k{{.K}}{{end}} FROM (
    SELECT {{range .Keys}}{{comma .K}}{{.Staged}} AS k{{.K}}{{end}} FROM {{.Staged}} AS b
    {{- range .KeyFiles}}
    UNION ALL SELECT {{range $.Keys}}{{comma .K}}{{.FromKey}}{{end}} FROM {{.}} AS b
    {{- end}}
  ) AS u
)
{{- end}}

{{define "same snapshot key"}}{{range .Keys}}{{also .K}}t.{{.Name}} <=> s.k{{.K}}{{end}}{{end}}

{{define "count absent" -}}
SELECT count(*) AS total, count(CASE WHEN {{with .Current}}{{.}} AND {{end}}s.found IS NULL THEN 1 END) AS absent
FROM {{.Table}} AS t
LEFT JOIN {{template "snapshot keys" .}} AS s ON {{template "same snapshot key" .}}
{{- with .Live}}
WHERE {{.}}
{{- end}}
{{- end}}

{{define "remove absent" -}}
MERGE INTO {{.Table}} AS t
USING {{template "snapshot keys" .}} AS s
ON {{template "same snapshot key" .}}
{{template "end the rest" .}}
{{- end}}

{{define "count surplus" -}}
SELECT a.n - b.n AS surplus
FROM (SELECT count(*) AS n FROM {{.Table}} AS t{{with .Live}} WHERE {{.}}{{end}}) AS a
CROSS JOIN {{if .Sweeps}}(SELECT count(*) AS n FROM {{template "snapshot keys" .}} AS s){{else}}(SELECT {{.Expected}} AS n){{end}} AS b
{{- end}}
