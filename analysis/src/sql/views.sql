CREATE VIEW machines_view AS
SELECT id, pid, root_dir,
  CASE WHEN id = 0 THEN 'unknown' WHEN pid = -1 THEN 'host' ELSE 'guest' END AS host_or_guest
FROM machines;
CREATE VIEW dsos_view AS
SELECT d.id, d.machine_id, m.host_or_guest, d.short_name, d.long_name, d.build_id
FROM dsos d LEFT JOIN machines_view m ON m.id = d.machine_id;
CREATE VIEW symbols_view AS
SELECT s.id, s.name, d.short_name AS dso, s.dso_id, s.sym_start, s.sym_end,
  CASE s.binding WHEN 0 THEN 'local' WHEN 1 THEN 'global' WHEN 2 THEN 'weak' END AS binding
FROM symbols s LEFT JOIN dsos d ON d.id = s.dso_id;
CREATE VIEW threads_view AS
SELECT t.id, t.machine_id, m.host_or_guest, t.process_id, t.pid, t.tid
FROM threads t LEFT JOIN machines_view m ON m.id = t.machine_id;
CREATE VIEW comm_threads_view AS
SELECT l.comm_id, c.comm AS command, l.thread_id, t.pid, t.tid
FROM comm_threads l LEFT JOIN comms c ON c.id = l.comm_id LEFT JOIN threads t ON t.id = l.thread_id;
CREATE VIEW call_paths_view AS
SELECT c.id, to_hex(c.ip) AS ip, c.symbol_id, s.name AS symbol, s.dso_id, s.dso AS dso_short_name,
  c.parent_id, to_hex(p.ip) AS parent_ip, p.symbol_id AS parent_symbol_id, ps.name AS parent_symbol,
  ps.dso_id AS parent_dso_id, ps.dso AS parent_dso_short_name
FROM call_paths c LEFT JOIN call_paths p ON p.id = c.parent_id
LEFT JOIN symbols_view s ON s.id = c.symbol_id LEFT JOIN symbols_view ps ON ps.id = p.symbol_id;
CREATE VIEW samples_view AS
SELECT s.id, s.time, s.cpu, t.pid, t.tid, c.comm AS command, e.name AS event,
  to_hex(s.ip) AS ip_hex, f.name AS symbol, s.sym_offset, d.short_name AS dso_short_name,
  to_hex(s.to_ip) AS to_ip_hex, tf.name AS to_symbol, s.to_sym_offset,
  td.short_name AS to_dso_short_name, b.name AS branch_type_name, s.in_tx, s.insn_count,
  s.cyc_count, round(coalesce(1.0 * s.insn_count / nullif(s.cyc_count, 0), 0), 2) AS IPC, s.flags
FROM samples s LEFT JOIN threads t ON t.id = s.thread_id LEFT JOIN comms c ON c.id = s.comm_id
LEFT JOIN selected_events e ON e.id = s.evsel_id LEFT JOIN branch_types b ON b.id = s.branch_type
LEFT JOIN symbols f ON f.id = s.symbol_id LEFT JOIN dsos d ON d.id = s.dso_id
LEFT JOIN symbols tf ON tf.id = s.to_symbol_id LEFT JOIN dsos td ON td.id = s.to_dso_id;
CREATE VIEW context_switches_view AS
SELECT s.id, s.machine_id, s.time, s.cpu, o.pid AS pid_out, o.tid AS tid_out, oc.comm AS comm_out,
  i.pid AS pid_in, i.tid AS tid_in, ic.comm AS comm_in,
  CASE s.flags WHEN 0 THEN 'in' WHEN 1 THEN 'out' ELSE 'out preempt' END AS flags
FROM context_switches s
LEFT JOIN threads o ON o.id = s.thread_out_id LEFT JOIN comms oc ON oc.id = s.comm_out_id
LEFT JOIN threads i ON i.id = s.thread_in_id LEFT JOIN comms ic ON ic.id = s.comm_in_id;
CREATE VIEW functions_view AS
SELECT r.id AS recording_id, r.label, t.evsel_id, e.name AS event, t.symbol_id, s.name AS symbol,
  s.dso, t.self_samples, t.self_period, t.total_samples, t.total_period
FROM symbol_totals t JOIN recordings r ON r.id = t.machine_id
JOIN selected_events e ON e.id = t.evsel_id JOIN symbols_view s ON s.id = t.symbol_id;
