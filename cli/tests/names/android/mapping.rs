//! ProGuard's and R8's mapping files.

use super::stacks;
use super::stacks::app;

const MAPPING: &str = "\
# compiler: R8
app.Main -> a.B:
    int count -> run
    1:3:void app.Log.note(int):20:22 -> run
    1:3:void launch(int):7 -> run
    4:9:void launch(int):8:13 -> run
    boolean app.Other.moved() -> step
app.Early -> a.Ahead:
";
const FLAG: &str = "--proguard-mapping-file mapping.txt";

#[test]
fn names_are_restored_however_the_file_was_saved() {
    let sandbox = app(&["*a.B.hot *a.B.step a.Ahead.run a.B.run start"]);
    let expected = ["app.Main.hot app.Other.moved app.Early.run app.Main.launch start"];
    for text in [
        MAPPING.to_owned(),
        format!("\u{feff}{}", MAPPING.replace('\n', " \r\n\r\n  # a -> b:\r\n")),
        MAPPING.replace("    ", "\t").replace('\n', "\r").trim_end().to_owned(),
        MAPPING.replace("    ", "").replace("app.Early", "\u{feff}app.Early"),
    ] {
        sandbox.write("mapping.txt", &text);
        assert_eq!(stacks(&sandbox, FLAG), expected, "{text}");
    }
    sandbox.write("later.txt", "lib.Late -> a.B:\n  void go() -> step");
    let both = stacks(&sandbox, &format!("{FLAG} --proguard-mapping-file later.txt"));
    assert_eq!(both, ["lib.Late.hot lib.Late.go app.Early.run lib.Late.run start"]);
}

#[test]
fn a_short_name_of_several_methods_shows_them() {
    let sandbox = app(&["a.B.run a.B.step"]);
    let steps =
        ["a", "b", "c", "d", "e", "d"].map(|name| format!("void {name}() -> step\n")).concat();
    let runs = "5:5:void one() -> run\n5:5:void two(int) -> run\n";
    sandbox.write("mapping.txt", format!("M -> a.B:\n{runs}{steps}"));
    assert_eq!(stacks(&sandbox, FLAG), ["M.two|one M.d|e|c|..."]);
}

#[test]
fn synthesized_methods_yield_their_names_and_go_on_request() {
    let sandbox = app(&["a.Ahead.run *a.B.hot a.B.step a.B.run", "a.B.step"]);
    let mark = "  # {\"id\":\"com.android.tools.r8.synthesized\"}";
    let text = format!(
        "M -> a.B:\n 1:1:void M.lambda$0():9 -> run\n 1:1:void run():0 -> run\n{mark}\n\
         void bridge() -> step\n{mark}\n void real() -> hot\n void added() -> hot\n{mark}\n\
         M$$Lambda -> a.Ahead:\n{mark}\n"
    );
    sandbox.write("mapping.txt", text);
    assert_eq!(stacks(&sandbox, FLAG), ["M$$Lambda.run M.real M.bridge M.lambda$0", "M.bridge"]);
    let line =
        format!("REMOVE_R8_SYNTHESIZED_FRAME=1 perfcore script -i perf.data -F ip,sym {FLAG}");
    let text = sandbox.shell(&line).ok();
    let names = Vec::from_iter(text.split_whitespace().skip(1).step_by(2));
    assert_eq!(names, ["M.real", "M.lambda$0", "M.bridge"]);
}

#[test]
fn a_wrong_file_is_refused_with_its_cause() {
    let sandbox = app(&["a.B.run"]);
    let script = || sandbox.perfcore(&format!("script {FLAG}"));
    script().assert_says(1, "mapping.txt: No such file");
    let cases: [(&[u8], &str); 5] = [
        (b"# nothing\n", "it lists no class; give --proguard-mapping-file"),
        (b"-keep class *\x1b", "the line '-keep class *\\x1b' is no class"),
        (b"  void f() -> a\n", "the line 'void f() -> a'"),
        (b"M -> a:\n  void f(in", "the line 'void f(in'"),
        (b"\xff\xfeM\0 \0-\0>\0", "it is in UTF-16; save it as UTF-8"),
    ];
    for (text, cause) in cases {
        sandbox.write("mapping.txt", text);
        script().assert_says(1, &format!("mapping.txt: not a ProGuard mapping: {cause}"));
    }
}
