//! The manual's ACL users are enough, and a right that is missing is named before it does harm.

use super::{names, pair};
use crate::support::migration::{
    Migration, assert_same_content, documented_user, move_as_documented_users,
};
use crate::support::tool::tool;

#[test]
fn the_users_of_the_manual_can_follow_and_cut_over() {
    let (source, target) = pair();
    move_as_documented_users(&source, &target);
}

#[test]
fn a_target_that_may_not_select_does_not_pass_for_one_without_the_database() {
    let (source, target) = pair();
    source.client().pipeline(&["SET first 1", "SELECT 3", "SET third 3"]);
    let (from, to) = (source.url(), documented_user(&target, "target", "-select"));
    tool(&target.home(), &format!("backup {from} repository")).exits(0);
    for line in [
        format!("restore repository {to}"),
        format!("migrate {from} {to} --replace --skip-unsupported --dry-run"),
        format!("migrate {from} {to} --replace --skip-unsupported"),
    ] {
        let refusal = tool(&target.home(), &line).exits(2).stderr;
        assert!(refusal.contains("'select'") && !refusal.contains("no database"), "{refusal}");
    }
    tool(&target.home(), &format!("migrate {from} {to} --replace --db 0")).exits(0);
    assert_eq!(names(&target, 0), ["first"]);

    let mut following = Migration::with_arguments(&format!(
        "{from} {to} --replace --skip-unsupported --follow --keys late"
    ));
    following.wait_for("In step");
    source.client().pipeline(&["SELECT 3", "SET late 3"]);
    assert!(following.exits(2).contains("'select'"));
}

#[test]
fn a_cutover_and_its_dry_run_name_the_missing_rights_and_change_nothing() {
    let (source, target) = pair();
    source.client().pipeline(&["SELECT 3", "SET third 3"]);
    let from = documented_user(&source, "source", "-client|pause -function|dump -select");
    let to = documented_user(&target, "target", "-dump -function|dump");
    let expected = format!(
        "+client|pause +function|dump +select on {}, and +dump +function|dump on {}",
        source.url(),
        target.url()
    );
    for options in ["--cutover --dry-run", "--cutover"] {
        let ran = tool(&target.home(), &format!("migrate {from} {to} {options}")).exits(2);
        assert!(ran.stderr.contains(&expected), "{}", ran.stderr);
        assert!(names(&target, 0).is_empty() && names(&target, 3).is_empty());
    }
}

#[test]
fn a_cutover_can_do_without_ping_and_tells_of_a_pause_that_it_could_not_lift() {
    let (source, target) = pair();
    source.client().ok("SET mortal 1 EX 100000");
    let from = documented_user(&source, "source", "-ping -client|unpause");
    let cut_over = |changes| {
        let to = documented_user(&target, "target", changes);
        tool(&target.home(), &format!("migrate {from} {to} --cutover"))
    };
    let refusal = cut_over("-pexpiretime -pttl").exits(2).stderr;
    assert!(refusal.contains("not lifted") && refusal.contains("client|unpause"), "{refusal}");
    assert!(cut_over("").exits(0).text().contains("Without +client|unpause"));
    assert_same_content(&source, &target);
}
