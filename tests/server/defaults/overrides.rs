//! An override for a while never costs a key one that has no end.

use super::play;

#[test]
fn a_lasting_override_is_there_again_when_a_brief_one_is_over() {
    let lasting = [("30/h", 30), ("@basic", 20), ("x3", 30)];
    for (own, limit) in lasting {
        for brief in ["60/h", "off", "@pro", "x2", "x3"] {
            for ending in ["+2m", "CL.OVERRIDE k DEL => 1"] {
                play(&format!(
                    "CL.POLICY SET basic 20/h
                     CL.POLICY SET pro 50/h
                     CL.OVERRIDE k SET {own}
                     CL.OVERRIDE k SET {brief} FOR 9d
                     CL.OVERRIDE k SET {brief} FOR 1m
                     CL.TAKE k 10/h
                     {ending}
                     CL.TAKE k 10/h => [0, {limit}, *, 0, *, 1, ok]
                     CL.OVERRIDE k DEL => 1
                     CL.OVERRIDE k DEL => 0"
                ));
            }
        }
    }
}

#[test]
fn a_brief_override_applies_to_what_the_lasting_one_has_made() {
    play(
        "CL.OVERRIDE k SET '30/h and calendar 40/month'
         CL.OVERRIDE k SET 600/h FOR 1m
         CL.TAKE k 10/h COST 40 => [0, 40, 0, 0, *, 40, ok]
         CL.OVERRIDE scaled SET x1.5
         CL.OVERRIDE scaled SET x1.5 FOR 1m
         CL.TAKE scaled 'fixed 5/h' => [0, 11, 10, 0, *, 1, ok]",
    );
}

#[test]
fn a_brief_limit_leaves_a_longer_boost_in_place() {
    for ending in ["+2m", "CL.OVERRIDE k DEL => 1"] {
        play(&format!(
            "CL.OVERRIDE k SET x5 FOR 7d
             CL.OVERRIDE k SET off FOR 1m
             {ending}
             CL.PEEK k 10/h => [0, 50, 50, 0, 0, 0, ok]"
        ));
    }
}

#[test]
fn a_lasting_override_replaces_all_of_its_kind_and_may_be_given_an_end() {
    for (first, second) in [("30/h", "40/h"), ("@basic", "@pro")] {
        play(&format!(
            "CL.POLICY SET basic 30/h
             CL.POLICY SET pro 40/h
             CL.OVERRIDE k SET {first}
             CL.OVERRIDE k SET {second} FOR 9d
             CL.OVERRIDE k SET {second}
             CL.OVERRIDE k SET {second} FOR 1m
             CL.PEEK k 10/h => [0, 40, 40, 0, 0, 0, ok]
             +2m
             CL.PEEK k 10/h => [0, 10, 10, 0, 0, 0, ok]"
        ));
    }
}
