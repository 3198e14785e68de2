{{/* Adds the events that the table does not have yet. */}}
{{define "merge events" -}}
MERGE INTO {{.Table}} AS t
USING (
  SELECT b.act{{range .Columns}}, {{.Staged}} AS c{{.N}}{{end}}, b.op, timestamp_micros(b.began) AS began, b.part, b.pos
  FROM {{.Staged}} AS b{{template "one piece" .}}
) AS s
ON {{template "same record" .}} AND {{.SinceStart}}
WHEN NOT MATCHED THEN INSERT ({{range .Columns}}{{.Name}}, {{end}}{{.Op}}, {{.OpTime}}, {{.TopicIDColumn}}, {{.Partition}}, {{.Offset}})
  {{- " "}}VALUES ({{range .Columns}}s.c{{.N}}, {{end}}s.op, s.began, {{.TopicID}}, s.part, s.pos)
{{- end}}
