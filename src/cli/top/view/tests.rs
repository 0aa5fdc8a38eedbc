use super::*;

fn preamble(run_id: &str, second: u64) -> String {
    format!(
        "slotcache_version:1.0\nrun_id:{run_id}\nserver_time_usec:{second}000000\n\
         uptime_in_seconds:3700\nconnected_clients:2\nused_memory_rss:1\n"
    )
}

fn sample(run_id: &str, second: u64, counters: &str) -> Sample {
    let shard = "keys=1500,used_memory=3072,maxmemory=4096,thread_load=0.25";
    let info = format!(
        "{}shard0:{shard},maxmemory_policy=noeviction,{counters}\n\
         forecast0:limit_x0.5=0.81,limit_x1=0.9,limit_x2=0.96\n\
         shard1:{shard},maxmemory_policy=allkeys-lru,{counters}",
        preamble(run_id, second)
    );
    Sample::parse(&info).unwrap()
}

fn view() -> View {
    let history = History::new(sample("a", 10, "commands=100"));
    let mut view = View::new("host:1".into(), history, Duration::from_secs(1), None);
    let counters = "commands=5100,keyspace_hits=9,keyspace_misses=1,evicted_keys=8,expired_keys=6";
    view.update(Ok(sample("a", 12, counters)));
    view
}

/// Without the bar.
fn line(view: &mut View, number: usize) -> String {
    let text = view.print_out().replace(['■', '·', '›'], "");
    text.lines().nth(number).unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn rows_show_rates_over_the_last_interval() {
    let view = &mut view();
    assert_eq!(line(view, 0), "slotcache 1.0 host:1 up 1h 1m clients 2 resident 1B");
    assert_eq!(line(view, 3), "all mixed 75% 6.00K 8.00K 3.0k 90.0% - 5.0k 8 6 0 50%");
    assert_eq!(line(view, 4), "0 noeviction 75% 3.00K 4.00K 1.5k 90.0% -9/+6 2.5k 4 3 0 25%");
}

#[test]
fn no_rate_spans_a_restart_or_a_reset() {
    for next in [sample("b", 13, "commands=9000"), sample("a", 13, "commands=1")] {
        let view = &mut view();
        view.update(Ok(next));
        assert!(line(view, 4).contains("1.5k - -9/+6 0 0 0 0 "));
    }
}

#[test]
fn every_size_of_terminal_can_be_drawn() {
    let mut view = view();
    view.rows.select_last();
    for (width, height) in (0..130).step_by(7).flat_map(|w| (0..30).map(move |h| (w, h))) {
        let mut buffer = Buffer::empty(Rect::new(0, 0, width, height));
        view.draw(buffer.area, &mut buffer);
        let text: String = buffer.content.iter().map(|cell| cell.symbol()).collect();
        assert!(width < 80 || height < 12 || text.contains("expiries/s 3"), "{text}");
    }
}

/// Its shards' threads but the first are asleep, and all commands go to the last shard.
fn view_of_shards(shards: usize, forecast: &str) -> View {
    let sample = |second: usize| {
        let lines = (0..shards).map(|number| {
            let load = if number == 0 { 0.8 } else { 0.0 };
            let commands = if number == shards - 1 { 1000 * second } else { 0 };
            format!(
                "shard{number}:keys=1,used_memory=1,maxmemory=0,thread_load={load},\
                 maxmemory_policy=noeviction,commands={commands}\n"
            )
        });
        let lines: String = lines.collect();
        Sample::parse(&format!("{}{lines}forecast_total:{forecast}", preamble("a", second as u64)))
    };
    let history = History::new(sample(1).unwrap());
    let mut view = View::new("host:1".into(), history, Duration::from_secs(1), None);
    view.update(Ok(sample(2).unwrap()));
    view
}

fn screen(view: &mut View) -> String {
    let mut buffer = Buffer::empty(Rect::new(0, 0, 80, 24));
    view.draw(buffer.area, &mut buffer);
    text_of(&buffer)
}

#[test]
fn a_small_terminal_shows_sixteen_shards_and_counts_any_more() {
    let shown = screen(&mut view_of_shards(16, ""));
    assert!(shown.contains(" 15 noeviction") && shown.contains("commands/s 1.0k"), "{shown}");
    assert!(!shown.contains("more") && shown.contains("q quit"), "{shown}");

    let view = &mut view_of_shards(32, "");
    let shown = screen(view);
    assert!(shown.contains(" 17 noeviction") && shown.contains(" 14 more below"), "{shown}");
    view.rows.select_last();
    let shown = screen(view);
    assert!(shown.contains(" 31 noeviction") && shown.contains(" 13 more above"), "{shown}");
    view.toggle(Topic::Hotkeys);
    assert_eq!(view.query(), Some(Query { topic: Topic::Hotkeys, shard: Some(31) }));
}

#[test]
fn the_load_is_on_the_shard_that_has_the_work() {
    let view = &mut view_of_shards(2, "");
    let loads = [3, 4, 5].map(|number| line(view, number).rsplit(' ').next().unwrap().to_owned());
    assert_eq!(loads, ["80%", "0%", "80%"]);
}

#[test]
fn a_forecast_never_says_that_doubling_hurts() {
    let ratios = "limit_x0.5=0.5,limit_x1=0.7,limit_x2=0.68";
    for (is_warming, cell) in [(0, " -20/+0 "), (1, " warming ")] {
        let row = line(&mut view_of_shards(1, &format!("{ratios},warming_up={is_warming}")), 3);
        assert!(row.contains(cell), "{row}");
    }
}
