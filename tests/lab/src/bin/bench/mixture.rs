//! A tenant that has some of every costly kind of object. Each kind has a limit of its own, and their memory adds up.

use lab::{Lab, Step};

use crate::large::{NOISY, beside, ingress, slow_object, with_large_metadata, with_small_parts};
use crate::own_ca;

pub fn run(lab: &Lab) {
    let ca = own_ca::add(lab);
    // These come first, since they work only while the namespace has room for issuers and names.
    let mut objects = own_ca::issuers_and_routes(lab, &ca, NOISY, 250);
    objects.extend((70..170).map(|number| with_large_metadata(lab, number, NOISY)));
    objects.extend((200..300).map(|number| slow_object(lab, number, NOISY)));
    objects.extend((401..601).map(|number| with_small_parts(lab, number, NOISY)));
    objects.extend((601..698).map(|number| ("ingresses", ingress(number, 100, true))));
    // These take the most while they are read, so they come when all else is in memory.
    objects.extend([800, 1200, 1600].map(|number| with_small_parts(lab, number, NOISY)));
    beside(lab, "1,000 objects of all those kinds", |number, _| objects[number].clone());
    assert!(ca.accepted(Step::NewOrder).len() > 10, "its own CA was hardly asked");
}
