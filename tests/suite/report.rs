//! `gemm-tune report`, and its page in a real browser.

use std::fs;

use gemm_tune::internals::{Description, Op, Run, Stage};
use serde_json::{Value, json};

use crate::support::*;

const DESKTOP: [u32; 2] = [1280, 720];
const PHONE: [u32; 2] = [360, 740];

/// The first hostile device was used last, so it leads the page.
fn measured() -> Sandbox {
    let (sandbox, first) = (Sandbox::new(), named(HOSTILE_NAMES[0]));
    HOSTILE_NAMES[1..].iter().for_each(|name| invent_sweep(&sandbox.db(), &named(name), &[1024], 0.5));
    invent_sweep(&sandbox.db(), &first, &[96, 512, 1024, 2048], 1.0);
    // Slower by 30%, by 3%, by 30% with samples all over the place, and faster.
    invent_bench(
        &sandbox.db(),
        &first,
        &[(96, 90.0, 0.01), (512, 500.0, 0.01), (1024, 1000.0, 0.01), (2048, 1500.0, 0.01)],
    );
    invent_bench(
        &sandbox.db(),
        &first,
        &[(96, 63.0, 0.01), (512, 485.0, 0.01), (1024, 700.0, 0.5), (2048, 2048.0, 0.01)],
    );
    sandbox
}

fn open(sandbox: &Sandbox, screen: [u32; 2], scheme: &str) -> Browser {
    Browser::open(sandbox.output("report --out out").trim().as_ref(), screen, scheme)
}

fn texts(browser: &mut Browser, selector: &str) -> Vec<String> {
    let all = browser.eval(&format!("[...document.querySelectorAll({selector:?})].map(it => it.textContent.trim())"));
    serde_json::from_value(all).unwrap()
}

fn column(browser: &mut Browser, table: &str, number: u32) -> Vec<String> {
    texts(browser, &format!("#{table} tbody tr:not([hidden]) td:nth-child({number})"))
}

#[test]
fn every_chart_is_a_picture_and_needs_no_opencl_or_font() {
    let sandbox = measured();
    fs::create_dir(sandbox.path("none")).unwrap();
    let mut command = sandbox.command("report --out out --device script");
    let files = json(command.env("OCL_ICD_VENDORS", sandbox.path("none")).env("FONTCONFIG_PATH", sandbox.path("none")));
    assert_eq!(files[0]["path"], sandbox.path("out/index.html").to_str().unwrap());
    let page = fs::read_to_string(sandbox.path("out/index.html")).unwrap();
    let charts = ["speed-f32", "against-f32", "families-f32", "roofline-f32", "progress", "knobs-tiled", "failures"];
    assert_eq!((files.len(), page.matches("<svg").count()), (1 + charts.len(), charts.len()));
    for chart in charts {
        let picture = image::open(sandbox.path(&format!("out/script-alert-1-script-img-src-x--{chart}.png"))).unwrap();
        let dark = picture.to_luma8().pixels().filter(|pixel| pixel.0[0] < 200).count();
        assert!(picture.width() == 1100 && dark > 10_000, "{chart} has {dark} dark pixels");
    }
    assert!(!page.contains("http:") && !page.contains("https:"));
}

#[test]
fn the_page_gives_the_stored_figures_keeps_names_as_text_and_asks_for_nothing() {
    let mut browser = open(&measured(), DESKTOP, "light");
    let answers = texts(&mut browser, "section:first-child .figure, section:first-child .tile b");
    assert_eq!(answers, ["2,048 GFLOPS", "2.00× the default", "1.25×", "1.50× CLBlast"]);
    assert!(texts(&mut browser, ".tile")[0].contains("50% of its roofline"));
    let legend = texts(&mut browser, "figure:first-child text");
    assert!(["winner", "default", "CLBlast", "gcn4-ultra"].iter().all(|name| legend.contains(&name.to_string())));
    assert_eq!(texts(&mut browser, "[id$=knobs-tiled] text")[0], "Knobs that mattered: tiled, 32 trials");
    assert_eq!(texts(&mut browser, "[id$=failures] text")[0], "Failed candidates: 4 of 44 trials");
    let row = texts(&mut browser, "#winners tbody tr:nth-child(3) td");
    assert_eq!(row[2..15].join("|"), "1,024|1,016 to 1,032|2.00×|700|1.50×|17%|2.5e-7|1|16|64|8.00 KiB|0 B|0 B");

    let headings = texts(&mut browser, "h2");
    assert!(HOSTILE_NAMES.iter().all(|name| headings.contains(&name.to_string())), "{headings:?}");
    assert_eq!(browser.eval("[document.scripts.length, document.querySelectorAll('img, i').length]"), json!([1, 0]));
    assert_eq!(browser.disturbances(), [&Value::Null; 0]);
    // The watch itself works.
    browser.eval("new Image().src = 'absent.png'");
    eventually("the request is noticed", || browser.eval("0") == 0 && !browser.disturbances().is_empty());
}

#[test]
fn a_point_has_a_tooltip_with_its_series_its_problem_and_its_value() {
    const LIBRARY: &str = "</title><img src=x>&amp;";
    const UNDER_THE_LAST_POINT: &str = "{
        const point = document.querySelector('[id$=speed-f32] circle:last-of-type');
        point.scrollIntoView({block: 'center'});
        const box = point.getBoundingClientRect();
        document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2).textContent }";
    let sandbox = measured();
    sandbox.sql().execute("UPDATE benchmark SET library = ?1 WHERE library = 'clblast'", [LIBRARY]).unwrap();
    let mut browser = open(&sandbox, DESKTOP, "light");
    for (chart, tooltip) in [
        ("speed-f32", "winner: 1024x1024x1024, 1,024 GFLOPS"),
        ("speed-f32", "default: 1024x1024x1024, 512 GFLOPS"),
        ("speed-f32", &format!("{LIBRARY}: 2048x2048x2048, 1,365 GFLOPS")),
        ("families-f32", "tiled (4): 512x512x512, shorter side 512"),
        ("roofline-f32", "gemm-tune: 512x512x512, 485 GFLOPS"),
        ("progress", "one problem: 512x512x512, 100% of the best after 9 trials"),
    ] {
        let tooltips = texts(&mut browser, &format!("[id$={chart}] circle > title"));
        assert!(tooltips.iter().any(|text| text == tooltip), "{tooltip} is not among {tooltips:?}");
    }
    assert_eq!(browser.eval(UNDER_THE_LAST_POINT), "winner: 2048x2048x2048, 2,048 GFLOPS");
    assert_eq!(browser.eval("document.querySelectorAll('img').length"), 0);
    assert_eq!(browser.disturbances(), [&Value::Null; 0]);
}

#[test]
fn tables_sort_and_filter_and_mark_only_changes_beyond_the_noise() {
    let mut browser = open(&measured(), DESKTOP, "light");
    browser.click("#winners th:nth-child(3)");
    assert_eq!(column(&mut browser, "winners", 3), ["2,048", "1,024", "512", "512", "512", "96.0"]);
    browser.click("#winners th:nth-child(6)");
    browser.click("#winners th:nth-child(6)");
    assert_eq!(column(&mut browser, "winners", 6), ["63.0", "485", "700", "2,048", "–", "–"]);
    browser.type_into("#winners input", "1024X1024 script");
    assert_eq!(column(&mut browser, "winners", 2), [HOSTILE_NAMES[0]]);
    assert_eq!(texts(&mut browser, "#winners output"), ["1 of 6 rows"]);

    assert_eq!(texts(&mut browser, "#runs mark"), ["▼ 30% slower", "▲ 37% faster"]);
    browser.type_into("#runs input", "slower");
    assert_eq!(column(&mut browser, "runs", 1), ["96x96x96"]);
    assert_eq!(texts(&mut browser, "#devices td"), ["1024x1024x1024", "700fastest", "51273%", "51273%"]);
    assert_eq!(browser.disturbances(), [&Value::Null; 0]);
}

#[test]
fn a_sweep_under_another_driver_outdates_the_benchmarks() {
    let (sandbox, device) = (Sandbox::new(), named("card"));
    invent_bench(&sandbox.db(), &device, &[(512, 500.0, 0.01)]);
    invent_sweep(&sandbox.db(), &device, &[512], 1.0);
    let page = || fs::read_to_string(sandbox.output("report").trim()).unwrap();
    assert!(["500<small> GFLOPS", "1.50×<small> CLBlast"].iter().all(|part| page().contains(part)));
    invent_sweep(&sandbox.db(), &Description { driver: "99.9".into(), ..device }, &[512], 0.25);
    let page = page();
    assert!(
        ["128<small> GFLOPS", "driver 99.9", "outdated the benchmarks of 1 problem", "▼ 75% slower"]
            .iter()
            .all(|part| page.contains(part))
    );
    assert!(!page.contains("1.50×"));
}

#[test]
fn only_charts_of_gemms_are_titled_gemm() {
    let sandbox = Sandbox::new();
    let run = Run::begin(&sandbox.db(), &named("card"), false).unwrap();
    for (problem, config) in
        [("gemm 64x32x16", "tiled"), ("conv2d 1x8x8x8:8x3x3", "tiled"), ("map 64 relu(x)", "packs")]
    {
        let op: Op = problem.parse().unwrap();
        run.record(&op, &[passed(&op, config, Stage::Winner, 10.0)]).unwrap();
    }
    let page = fs::read_to_string(sandbox.output("report").trim()).unwrap();
    for (subject, kind) in [("GEMM speed", "f32"), ("Speed", "conv2d f32"), ("Speed", "map f32")] {
        assert!(page.contains(&format!("{subject} by size: all shapes in {kind}")), "{kind}");
    }
}

#[test]
fn a_long_table_shows_its_first_rows_and_sorts_them_all() {
    let sandbox = Sandbox::new();
    invent_sweep(&sandbox.db(), &named("many"), &(1..=230).collect::<Vec<_>>(), 1.0);
    let mut browser = open(&sandbox, DESKTOP, "light");
    browser.click("#winners th:nth-child(2)");
    let shown = column(&mut browser, "winners", 2);
    assert_eq!((shown.len(), shown[0].as_str()), (200, "230"));
    browser.click("#winners .all");
    assert_eq!(column(&mut browser, "winners", 2).len(), 230);
}

#[test]
fn a_phone_shows_the_answers_first_and_text_can_be_read_in_light_and_dark() {
    const CONTRAST: &str = "{
        const light = colour => colour.match(/\\d+/g).slice(0, 3).map(c => (c / 255) ** 2.2)
            .reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0.05);
        const style = selector => [...document.querySelectorAll(selector)].map(it => getComputedStyle(it));
        const paper = light(style('svg > rect')[0].fill);
        const inks = [...style('svg text').map(it => it.fill), ...style('p, td, a, figcaption').map(it => it.color)];
        [paper, paper == light(style('body')[0].backgroundColor),
         Math.min(...inks.map(light).map(ink => Math.max(ink / paper, paper / ink)))] }";
    const SMALLEST_TEXT: &str = "Math.min(...[...document.querySelectorAll('svg text')]
        .map(it => it.getAttribute('font-size') * it.ownerSVGElement.getScreenCTM().a))";
    let sandbox = measured();
    for (scheme, is_light) in [("light", true), ("dark", false)] {
        let mut browser = open(&sandbox, PHONE, scheme);
        let (paper, is_one_paper, contrast): (f64, bool, f64) = serde_json::from_value(browser.eval(CONTRAST)).unwrap();
        assert!((paper > 0.5) == is_light && is_one_paper && contrast >= 4.5, "{scheme}: {paper}, {contrast}");
        assert_eq!(browser.eval("document.documentElement.scrollWidth"), PHONE[0]);
        assert_eq!(browser.eval("document.querySelector('.tiles').getBoundingClientRect().bottom < innerHeight"), true);
        assert!(browser.eval(SMALLEST_TEXT).as_f64().unwrap() >= 9.0);
    }
}

#[test]
fn a_report_replaces_an_earlier_one_and_nothing_else() {
    let sandbox = measured();
    sandbox.output("report --out out");
    fs::write(sandbox.path("out/mine.png"), "mine").unwrap();
    let files = sandbox.json("report --out out --device =1+1");
    assert_eq!(fs::read_dir(sandbox.path("out")).unwrap().count(), files.len() + 1);

    fs::write(sandbox.path("out/index.html"), "my site").unwrap();
    refuses(&mut sandbox.command("report --out out"), "index.html is not a report");
    assert_eq!(fs::read_to_string(sandbox.path("out/index.html")).unwrap(), "my site");
    refuses(&mut sandbox.command("report --out out/mine.png"), "cannot write a report to out/mine.png");
    refuses(&mut sandbox.command("report --db absent.db"), "no such file");
    refuses(&mut sandbox.command("report --device H100"), "only for <script>");
}

#[test]
fn an_empty_or_nonsensical_database_still_gets_a_page() {
    let sandbox = Sandbox::new();
    assert!(fs::read_to_string(sandbox.output("report").trim()).unwrap().contains("Nothing has been measured yet"));
    assert!(!sandbox.db().exists());
    for change in [
        "UPDATE trial SET gflops = 0",
        "UPDATE trial SET gflops = 9e999 * (id % 2) - 1, samples = '[0, -1]'; UPDATE peak SET rate = 'fast'",
        "UPDATE trial SET gflops = 1e11 / id / id / id / id / id, samples = '[1e-11, 1e-11, 1, 1, 1e11, 1e11]'",
        "UPDATE trial SET config = '<b>', samples = NULL, resources = 7, error = 'none', measured_at = ''",
        "UPDATE problem SET text = 'conv2d ' || id WHERE id > 1; UPDATE device SET name = '' WHERE id = 1",
    ] {
        let sandbox = measured();
        sandbox.sql().execute_batch(change).unwrap();
        let page = fs::read_to_string(sandbox.output("report").trim()).unwrap();
        let body = page.split("<script>").next().unwrap();
        assert!(body.contains("<h2>") && !body.contains("NaN") && !body.contains(">inf"), "{change}");
    }
}
