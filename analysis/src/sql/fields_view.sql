CREATE VIEW sample_fields_view AS
SELECT f.sample_id, s.time, s.cpu, t.pid, t.tid, c.comm AS command, e.name AS event, s.period,
  f.name, f.number, f.text
FROM sample_fields f JOIN samples s ON s.id = f.sample_id
LEFT JOIN threads t ON t.id = s.thread_id LEFT JOIN comms c ON c.id = s.comm_id
LEFT JOIN selected_events e ON e.id = s.evsel_id;
