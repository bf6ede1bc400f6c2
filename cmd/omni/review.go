package main

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"omnimcp/omni"
)

func newReviewCommand(a *app) *cobra.Command {
	approve := &cobra.Command{
		Use: "approve SERVER | ID", Short: "Show what waits for a server and approve it; an id approves only the change that had it",
		Args: cobra.ExactArgs(1),
		RunE: a.run(func(s *session, args []string) error {
			name, byID := args[0], strings.HasPrefix(args[0], "rev_")
			if byID {
				name, s.yes = "", true
			}
			reviews, err := s.Reviews(s.ctx, name, true)
			reviews = slices.DeleteFunc(reviews, func(r *omni.Review) bool { return byID && r.ID != args[0] })
			if err == nil && len(reviews) == 0 {
				return errors.New("no such change is waiting; omni review lists those that are")
			}
			for _, review := range reviews {
				err = errors.Join(err, s.approve(review))
			}
			return err
		}),
	}
	a.addYesFlag(approve)
	cmd := group("review [SERVER]", "Show new servers, changed tools and edits that wait for an owner", approve, &cobra.Command{
		Use: "reject SERVER", Short: "Withdraw a proposed edit; anything else that is not approved stays hidden", Args: cobra.ExactArgs(1),
		RunE: a.run(func(s *session, args []string) error {
			return s.done(s.ProposeEdit(s.ctx, operator(), args[0], nil), "No edit of %s is waiting now.", args[0])
		}),
	})
	cmd.Args, cmd.Example = cobra.MaximumNArgs(1), "  omni review\n  omni review approve com.example/trips"
	cmd.RunE = a.run(func(s *session, args []string) error {
		reviews, err := s.Reviews(s.ctx, strings.Join(args, ""), true)
		switch {
		case err != nil:
			return err
		case s.json:
			return printJSON(s.out(), reviews)
		case len(reviews) == 0:
			s.tell("Nothing is waiting.")
		}
		for _, review := range reviews {
			s.printReview(review)
			s.say("To approve: omni review approve %s\n\n", review.ID)
		}
		return nil
	})
	a.addJSONFlag(cmd)
	return cmd
}

func (s *session) printReview(r *omni.Review) {
	s.say("== %s: %s\n%s", r.Server, r.Kind, r.Diff)
	for _, finding := range r.Findings {
		s.say("scan: %s", finding)
	}
	if len(r.Findings) == 0 {
		s.say("scan: nothing found")
	}
}

func (s *session) approve(r *omni.Review) error {
	s.printReview(r)
	if err := s.confirm(s.cmd, "Approve?"); err != nil {
		return err
	}
	notes, err := r.Approve(s.ctx, operator())
	for _, note := range notes {
		s.say("%s", note)
	}
	return s.done(err, "Approved: %s of %s.", r.Kind, r.Server)
}
